//===- Requirements.cpp - Holds a call's shapes to the plan ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Signature.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;
using Requirement = Plan::Requirement;

/// Says how the sizes break the requirement; empty if they do not.
static std::string findBreach(const Requirement &requirement,
                              ArrayRef<int64_t> symbols) {
  if (any_of(requirement.unlessEmpty,
             [&](const Size &count) { return count.evaluate(symbols) == 0; }))
    return {};
  std::optional<int64_t> size = requirement.size.evaluate(symbols);
  std::optional<int64_t> bound = requirement.bound.evaluate(symbols);
  if (!size || !bound)
    return "a size overflows or is divided by 0";
  auto unless = [&](bool holds, StringRef breach) {
    return holds ? std::string()
                 : formatv("{0} {1} {2}", *size, breach, *bound).str();
  };
  switch (requirement.relation) {
  case Requirement::Relation::Equal:
    return unless(*size == *bound, "is not");
  case Requirement::Relation::AtMost:
    return unless(*size <= *bound, "is more than");
  case Requirement::Relation::AtLeast:
    return unless(*size >= *bound, "is less than");
  case Requirement::Relation::MultipleOf:
    return unless(*bound > 0 && *size % *bound == 0, "is no multiple of");
  }
  llvm_unreachable("every relation is handled");
}

Error rocq::runtime::checkRequirements(const Plan &plan,
                                       ArrayRef<Tensor> arguments,
                                       bool weightsOnly) {
  auto isOfWeight = [&](Requirement::Dimension dimension) {
    return plan.arguments[dimension.argument].weight;
  };
  for (const Requirement &requirement : plan.requirements) {
    if (weightsOnly && !all_of(requirement.dimensions, isOfWeight))
      continue;
    Shape symbols;
    for (auto [argument, axis] : requirement.dimensions)
      symbols.push_back(arguments[argument].shape[axis]);
    std::string breach = findBreach(requirement, symbols);
    if (breach.empty())
      continue;
    SmallVector<std::string> given;
    for (auto [dimension, size] : zip(requirement.dimensions, symbols))
      given.push_back(formatv(/*Validate=*/false,
                              plan.arguments[dimension.argument].scalar.empty()
                                  ? "dimension {0} of argument {1} is {2}"
                                  : "argument {1} is {2}",
                              dimension.axis, dimension.argument, size));
    return fail("{0}, but {1}{2}{3}", requirement.rule, breach,
                given.empty() ? "" : ": ", join(given, ", and "));
  }
  return Error::success();
}
