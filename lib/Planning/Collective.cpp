//===- Collective.cpp - Codecs, and what a program asks of them -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/Collective.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace rocq;

ArrayRef<WireCodec> rocq::getWireCodecs() {
  // Half the widest step over the largest element. A scale is rounded up, by
  // at most this factor.
  constexpr double slack = 1 + 0x1p-7;
  static const WireCodec codecs[] = {
      {"none", std::nullopt},
      {"fp8", Element::E4M3, false, slack * 16 / 448},
      {"int8", Element::Int8, false, slack * 0.5 / 127},
      {"int6", Element::Int6, false, slack * 0.5 / 31},
      {"int4", Element::Int4, false, slack * 0.5 / 7},
      {"int3", Element::Int3, false, slack * 0.5 / 3},
      // The worst block has a 5 as its largest value, which becomes 4.
      {"mxfp4", Element::E2M1, true, 1.0 / 5},
      {"fp4", Element::E2M1, false, slack * 1 / 6},
  };
  return codecs;
}

Format WireCodec::getFormat(Element data) const {
  if (!element)
    return {data};
  ScaleType scale = data == Element::F16 ? ScaleType::F16 : ScaleType::BF16;
  return {*element, hasE8M0Scale ? ScaleType::E8M0 : scale, 1, blockValues};
}

int WireCodec::getBlockBytes() const {
  Format format = getFormat(Element::F16);
  return int(format.getRowBytes(blockValues)) + getBytes(format.scale);
}

static Expected<const WireCodec *> findCodec(StringRef name) {
  if (name == WireCodec::automatic)
    return nullptr;
  for (const WireCodec &codec : getWireCodecs())
    if (codec.name == name)
      return &codec;
  auto names = map_to_vector(getWireCodecs(),
                             [](const WireCodec &codec) { return codec.name; });
  return createStringError("unknown codec '" + name + "'; expected " +
                           join(names, ", ") + " or auto");
}

Expected<Collective> Collective::get(CollectiveKind kind, int64_t ranks,
                                     StringRef codec,
                                     std::optional<double> maxError,
                                     std::optional<int64_t> shots) {
  if (!is_contained({2, 4, 8}, ranks))
    return createStringError("ranks is " + Twine(ranks) +
                             ", but must be 2, 4 or 8");
  Collective collective{kind, int(ranks)};
  if (Error error = findCodec(codec).moveInto(collective.codec))
    return std::move(error);
  if (shots && kind != CollectiveKind::AllReduce)
    return createStringError("only an all-reduce has a choice of shots");
  if (shots && *shots != 1 && *shots != 2)
    return createStringError("shots is " + Twine(*shots) +
                             ", but must be 1 or 2");
  collective.shots = int(shots.value_or(0));
  if (!maxError)
    return collective;

  if (!std::isfinite(*maxError) || *maxError < 0)
    return createStringError("max_error is %g, but must be finite and at "
                             "least 0",
                             *maxError);
  collective.maxError = *maxError;
  if (collective.codec &&
      collective.getErrorBound(*collective.codec) > *maxError)
    return createStringError(
        "codec %s may err by %.3g, but max_error is %g", codec.str().c_str(),
        collective.getErrorBound(*collective.codec), *maxError);
  return collective;
}

double Collective::getErrorBound(const WireCodec &used) const {
  double once = used.roundingError;
  // The second rounding is of a sum that the first may have made larger.
  return kind == CollectiveKind::AllReduce ? once + once * (1 + once) : once;
}
