//===- Report.h - What was chosen, and what it costs ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_PIPELINES_REPORT_H
#define ROCQ_LIB_PIPELINES_REPORT_H

#include "llvm/Support/JSON.h"

namespace rocq {

/// The text form of a report's JSON.
std::string formatReport(const llvm::json::Object &report);

} // namespace rocq

#endif // ROCQ_LIB_PIPELINES_REPORT_H
