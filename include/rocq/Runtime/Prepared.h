//===- Prepared.h - The only copy of a weight -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_PREPARED_H
#define ROCQ_RUNTIME_PREPARED_H

#include "rocq/Runtime/Program.h"

namespace rocq::runtime {

/// A weight in a device's memory, as kernels read it. Any program that packs it
/// alike takes it on any stream, and derives nothing from it.
class Prepared {
public:
  /// Packs `weight` as `program` reads this argument, and waits for `stream`.
  static llvm::Expected<Prepared> create(const Program &program,
                                         size_t argument, const Tensor &weight,
                                         Stream stream = nullptr);

  /// What to give for the argument. It refers to this object.
  Tensor tensor() const { return {shape, {arrays}, digest}; }
  /// In the device's memory, and the few in the host's.
  uint64_t bytes() const { return arrays.bytes + remainder.size(); }
  /// Writes the parts that it was made from, bit for bit, and waits.
  llvm::Error unprepare(const Tensor &weight, Stream stream = nullptr) const;

private:
  Prepared() = default;

  llvm::Error checkWeight(const Tensor &weight) const;

  std::shared_ptr<Device> device;
  std::shared_ptr<const Packing> packing;
  std::string digest;
  Shape shape;
  Handle memory;
  Span arrays;
  std::vector<uint8_t> remainder;
};

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_PREPARED_H
