//===- ScaleRule.cpp - How a block's E8M0 scale is chosen -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Numerics/ScaleRule.h"

#include "llvm/ADT/bit.h"

#include <cmath>

using namespace rocq;

llvm::StringRef rocq::getName(ScaleRule rule) {
  static const char *const names[] = {"even", "floor", "ceil", "rceil"};
  return names[static_cast<int>(rule)];
}

llvm::Expected<ScaleRule> rocq::parseScaleRule(llvm::StringRef name) {
  for (ScaleRule rule :
       {ScaleRule::Even, ScaleRule::Floor, ScaleRule::Ceil, ScaleRule::RCeil})
    if (getName(rule) == name)
      return rule;
  return llvm::createStringError("unknown scale rule '" + name +
                                 "'; expected even, floor, ceil or rceil");
}

int rocq::getMaxExponent(Element element) {
  return std::ilogb(getInfo(element).largest);
}

uint32_t rocq::getScaleCarry(ScaleRule rule, Element element) {
  constexpr uint32_t fraction = 0x7FFFFF;
  const ElementInfo &info = getInfo(element);
  switch (rule) {
  case ScaleRule::Even:
    return 1U << (22 - info.mantissaBits);
  case ScaleRule::Floor:
    return 0;
  case ScaleRule::Ceil:
    return fraction;
  case ScaleRule::RCeil:
    return fraction &
           ~llvm::bit_cast<uint32_t>(static_cast<float>(info.largest));
  }
  llvm_unreachable("covered switch");
}
