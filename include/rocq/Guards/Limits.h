//===- Limits.h - The largest source that is read ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_GUARDS_LIMITS_H
#define ROCQ_GUARDS_LIMITS_H

#include <cstddef>

namespace rocq {

constexpr size_t maxSourceBytes = size_t(512) << 20;
constexpr int maxSourceNesting = 256;

} // namespace rocq

#endif // ROCQ_GUARDS_LIMITS_H
