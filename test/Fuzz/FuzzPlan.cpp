//===- FuzzPlan.cpp - Any text as a plan ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Runtime/Program.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

/// Works out the sizes of a call whose dynamic dimensions are all `extent`.
static void evaluate(const Plan &plan, int64_t extent) {
  std::vector<int64_t> values(Size::maxSymbols, extent);
  std::vector<Tensor> arguments(plan.arguments.size());
  for (auto [type, argument] : zip(plan.arguments, arguments))
    for (const Size &size : type.shape)
      argument.shape.push_back(size.evaluate(values).value_or(-1));
  std::optional<Symbols> symbols =
      expectedToOptional(Symbols::bind(plan, arguments));
  if (!symbols)
    return;
  for (auto [i, buffer] : enumerate(plan.buffers)) {
    consumeError(symbols->count(plan.bytesOf(buffer)).takeError());
    plan.nameOf(i);
  }
  for (const Plan::Launch &launch :
       concat<const Plan::Launch>(plan.preparations, plan.launches)) {
    consumeError(symbols->shape(launch.grid).takeError());
    consumeError(symbols->shape(launch.scalars).takeError());
    for (const Plan::Access &access : launch.pointers)
      consumeError(symbols->count(access.bytes).takeError());
  }
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::optional<Plan> plan = expectedToOptional(Plan::parse({data, size}));
  if (!plan)
    return 0;
  std::optional<Plan> again = expectedToOptional(Plan::parse(plan->str()));
  if (!again || again->str() != plan->str())
    report_fatal_error("the plan does not read back as it was written");
  plan->chromeTrace();
  plan->graphviz();
  for (int64_t extent : {int64_t(0), int64_t(100), INT64_MAX})
    evaluate(*plan, extent);
  return 0;
}
