//===- Size.h - Sizes that depend on dynamic dimensions ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CODEOBJECT_SIZE_H
#define ROCQ_CODEOBJECT_SIZE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/JSON.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace rocq {

/// An integer expression of a plan's symbols. In JSON it is a number, a symbol
/// such as "s0", or an operator followed by its operands, as in
/// ["ceildiv", "s0", 128].
class Size {
public:
  enum class Operator : uint8_t { Add, Mul, FloorDiv, CeilDiv, Mod, Max };

  static constexpr unsigned maxSymbols = 256;

  Size(int64_t constant = 0) : value(constant) {}
  Size(Operator op, std::vector<Size> operands)
      : op(op), operands(std::move(operands)) {}
  static Size symbol(unsigned position);

  /// The position of the symbol, if the expression is nothing more.
  std::optional<unsigned> asSymbol() const;
  bool allSymbols(llvm::function_ref<bool(unsigned)> predicate) const;

  /// The value, if the expression has no symbols and is defined.
  std::optional<int64_t> asConstant() const;
  /// Empty on an overflow, or a divisor that is not positive.
  std::optional<int64_t> evaluate(llvm::ArrayRef<int64_t> symbols) const;

  bool operator==(const Size &) const = default;

  friend llvm::json::Value toJSON(const Size &size);

private:
  /// The constant, or the symbol's position.
  int64_t value = 0;
  bool isSymbol = false;
  Operator op = Operator::Add;
  std::vector<Size> operands;
};

bool fromJSON(const llvm::json::Value &json, Size &size, llvm::json::Path path);

} // namespace rocq

#endif // ROCQ_CODEOBJECT_SIZE_H
