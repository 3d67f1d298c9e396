//===- Collective.cpp - Codecs, algorithms and their cost -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Target/Collective.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace rocq;

//===----------------------------------------------------------------------===//
// Codecs
//===----------------------------------------------------------------------===//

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

//===----------------------------------------------------------------------===//
// The model
//===----------------------------------------------------------------------===//

// A least-squares fit to the f16 and int4 latencies that QuickReduce publishes
// for the MI300X. Those all take two shots, so how the fixed time divides
// between the launch and the exchanges is an assumption.
constexpr double launchMicroseconds = 2.0;
constexpr double exchangeMicroseconds = 1.5;
constexpr double exchangeMicrosecondsPerRank = 0.62;
constexpr double codecMicroseconds = 11.8;
constexpr double linkEfficiency = 0.827;
/// Of one compute unit, to encode or decode one value.
constexpr double cyclesPerPass = 0.89;

/// The bytes that a rank can send to each other rank in a microsecond.
static double getLinkRate(const Target &target, int ranks) {
  // In gigabytes a second, one way. Instinct devices have a link to each peer.
  // Radeons reach all of theirs through 16 lanes of PCIe 5.
  double peak = !target.chip.has(Feature::Mfma)      ? 64.0 / (ranks - 1)
                : target.chip.has(Feature::WideMfma) ? 76.8
                                                     : 64;
  return peak * 1e3 * linkEfficiency;
}

static CollectiveVariant model(const Target &target,
                               const Collective &collective,
                               const WireCodec &codec, int shots) {
  double ranks = collective.ranks;
  // For each value of the operand: the values on one link, and those that are
  // encoded or decoded.
  double share = 1, passes = 0;
  if (collective.kind == CollectiveKind::AllGather) {
    passes = 1 + ranks;
  } else if (collective.kind == CollectiveKind::ReduceScatter) {
    share = 1 / ranks;
    passes = 2;
  } else if (shots == 1) {
    passes = 3 + ranks;
  } else {
    share = 2 / ranks;
    passes = 3 + 1 / ranks;
  }
  double linkBytes = share * codec.getBlockBytes() / WireCodec::blockValues;
  double cycleRate = target.device.computeUnits * target.device.gigahertz * 1e3;
  return {&codec, shots,
          launchMicroseconds + (codec.isLossy() ? codecMicroseconds : 0) +
              shots *
                  (exchangeMicroseconds + exchangeMicrosecondsPerRank * ranks),
          linkBytes / getLinkRate(target, collective.ranks) +
              passes * cyclesPerPass / cycleRate};
}

/// The narrowest codec within the bound, and of equals the most exact.
static const WireCodec &findNarrowest(const Collective &collective) {
  auto rank = [&](const WireCodec &codec) {
    return std::tuple(collective.getErrorBound(codec) > collective.maxError,
                      codec.getBlockBytes(), codec.roundingError);
  };
  return *min_element(getWireCodecs(),
                      [&](const WireCodec &a, const WireCodec &b) {
                        return rank(a) < rank(b);
                      });
}

SmallVector<CollectiveVariant>
rocq::planCollective(const Target &target, const Collective &collective) {
  SmallVector<const WireCodec *> codecs = {collective.codec};
  if (!collective.codec)
    codecs = {&getWireCodecs().front(), &findNarrowest(collective)};
  SmallVector<CollectiveVariant> candidates;
  int mostShots = collective.kind == CollectiveKind::AllReduce ? 2 : 1;
  for (const WireCodec *codec : codecs)
    for (int shots = 1; shots <= mostShots; ++shots)
      if (collective.shots == 0 || collective.shots == shots)
        candidates.push_back(model(target, collective, *codec, shots));

  // Each time is a line, and the first is the lowest at size 0. Follows the
  // lowest, from one crossing to the next.
  SmallVector<CollectiveVariant> fastest = {candidates.front()};
  while (true) {
    CollectiveVariant &last = fastest.back();
    std::optional<CollectiveVariant> next;
    for (CollectiveVariant other : candidates) {
      double gain = last.microsecondsPerValue - other.microsecondsPerValue;
      if (gain <= 0)
        continue;
      double crossing =
          (other.fixedMicroseconds - last.fixedMicroseconds) / gain;
      other.minValues = std::max(last.minValues, int64_t(crossing)) + 1;
      if (!next || other.minValues < next->minValues)
        next = other;
    }
    if (!next)
      return fastest;
    last.maxValues = next->minValues - 1;
    fastest.push_back(*next);
  }
}
