//===- CodeObject.h - Reads an AMDGPU code object ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CODEOBJECT_CODEOBJECT_H
#define ROCQ_CODEOBJECT_CODEOBJECT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace rocq {

/// One entry of a kernel's argument segment.
struct KernelArgument {
  std::string name;
  /// The metadata's `.value_kind`, such as "global_buffer" or "by_value".
  std::string kind;
  uint32_t offset = 0;
  uint32_t size = 0;

  bool isPointer() const { return kind == "global_buffer"; }
  /// Filled in by whoever launches the kernel, not by its caller.
  bool isHidden() const { return kind.starts_with("hidden_"); }
};

/// What the metadata says of a kernel.
struct KernelInfo {
  std::string name;
  /// Vector registers per lane, the accumulation registers included.
  uint32_t vgprs = 0;
  uint32_t agprs = 0;
  uint32_t sgprs = 0;
  uint32_t vgprSpills = 0;
  uint32_t sgprSpills = 0;
  /// Static LDS per workgroup.
  uint32_t ldsBytes = 0;
  /// Scratch memory per lane.
  uint32_t scratchBytes = 0;
  bool usesDynamicStack = false;
  uint32_t waveSize = 0;
  uint32_t maxWorkgroupSize = 0;
  std::optional<std::array<uint32_t, 3>> requiredWorkgroupSize;
  /// The size of the argument segment, hidden arguments included.
  uint32_t argumentBytes = 0;
  std::vector<KernelArgument> arguments;
  /// The virtual address of the 64-byte kernel descriptor.
  uint64_t descriptorAddress = 0;
};

/// A linked AMDGPU code object (an HSACO) of version 4 or later. Copies share
/// one immutable image of the file.
class CodeObject {
public:
  /// A part of the file that is loaded; zeros follow `bytes` up to `size`.
  struct Segment {
    uint64_t address;
    uint64_t size;
    llvm::StringRef bytes;
    bool writable;
  };

  /// The loader stores the load address plus `target` in the 64 bits at
  /// `address`.
  struct Relocation {
    uint64_t address;
    uint64_t target;
  };

  /// Copies and parses `bytes`. Fails on a truncated or foreign file.
  static llvm::Expected<CodeObject> read(llvm::StringRef bytes);

  llvm::StringRef bytes() const;
  /// Such as "gfx950", without features.
  llvm::StringRef chip() const;
  llvm::ArrayRef<KernelInfo> kernels() const;
  /// Fails with the names of the kernels that do exist.
  llvm::Expected<const KernelInfo &> kernel(llvm::StringRef name) const;
  /// The contents of the section `name`, if there is one.
  std::optional<llvm::StringRef> section(llvm::StringRef name) const;
  llvm::ArrayRef<Segment> segments() const;
  llvm::ArrayRef<Relocation> relocations() const;

private:
  struct Contents;
  explicit CodeObject(std::shared_ptr<const Contents> contents)
      : contents(std::move(contents)) {}

  std::shared_ptr<const Contents> contents;
};

} // namespace rocq

#endif // ROCQ_CODEOBJECT_CODEOBJECT_H
