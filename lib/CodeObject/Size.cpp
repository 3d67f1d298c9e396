//===- Size.cpp - Sizes that depend on dynamic dimensions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/CodeObject/Size.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/MathExtras.h"

#include <array>

using namespace llvm;
using rocq::Size;

static constexpr std::array<StringLiteral, 6> operatorNames = {
    "add", "mul", "floordiv", "ceildiv", "mod", "max"};

Size Size::symbol(unsigned position) {
  Size size(position);
  size.isSymbol = true;
  return size;
}

std::optional<unsigned> Size::asSymbol() const {
  return isSymbol ? std::optional<unsigned>(value) : std::nullopt;
}

bool Size::allSymbols(function_ref<bool(unsigned)> predicate) const {
  if (isSymbol)
    return predicate(value);
  return all_of(operands, [&](const Size &operand) {
    return operand.allSymbols(predicate);
  });
}

std::optional<int64_t> Size::asConstant() const {
  return allSymbols([](unsigned) { return false; }) ? evaluate({})
                                                    : std::nullopt;
}

static std::optional<int64_t> apply(Size::Operator op, int64_t a, int64_t b) {
  using enum Size::Operator;
  if (op == Add)
    return checkedAdd(a, b);
  if (op == Mul)
    return checkedMul(a, b);
  if (op == Max)
    return std::max(a, b);
  if (b < 1)
    return std::nullopt;
  if (op == Mod)
    return mod(a, b);
  return op == FloorDiv ? divideFloorSigned(a, b) : divideCeilSigned(a, b);
}

std::optional<int64_t> Size::evaluate(ArrayRef<int64_t> symbols) const {
  if (operands.empty())
    return isSymbol ? symbols[value] : value;
  std::optional<int64_t> result = operands.front().evaluate(symbols);
  for (const Size &operand : drop_begin(operands)) {
    std::optional<int64_t> next = operand.evaluate(symbols);
    if (!result || !next)
      return std::nullopt;
    result = apply(op, *result, *next);
  }
  return result;
}

namespace rocq {

json::Value toJSON(const Size &size) {
  if (size.isSymbol)
    return "s" + std::to_string(size.value);
  if (size.operands.empty())
    return size.value;
  json::Array array{operatorNames[static_cast<size_t>(size.op)]};
  for (const Size &operand : size.operands)
    array.push_back(toJSON(operand));
  return array;
}

bool fromJSON(const json::Value &json, Size &size, json::Path path) {
  if (std::optional<int64_t> constant = json.getAsInteger()) {
    size = *constant;
    return true;
  }
  if (std::optional<StringRef> name = json.getAsString()) {
    unsigned position = 0;
    if (!name->consume_front("s") || name->getAsInteger(10, position) ||
        position >= Size::maxSymbols) {
      path.report("expected a symbol from s0 to s255");
      return false;
    }
    size = Size::symbol(position);
    return true;
  }
  const json::Array *array = json.getAsArray();
  if (!array || array->size() < 3) {
    path.report("expected an integer, a symbol, or an operator and operands");
    return false;
  }
  const auto *name =
      find(operatorNames, array->front().getAsString().value_or(""));
  if (name == operatorNames.end()) {
    path.report("expected add, mul, floordiv, ceildiv, mod or max");
    return false;
  }
  std::vector<Size> operands(array->size() - 1);
  for (auto [i, operand] : enumerate(operands))
    if (!fromJSON((*array)[i + 1], operand, path.index(i + 1)))
      return false;
  size = Size(static_cast<Size::Operator>(name - operatorNames.begin()),
              std::move(operands));
  return true;
}

} // namespace rocq
