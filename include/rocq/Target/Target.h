//===- Target.h - Chips, devices and their limits ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_TARGET_TARGET_H
#define ROCQ_TARGET_TARGET_H

#include "rocq/Layout/Banks.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>
#include <initializer_list>

namespace rocq {

/// What a pass may ask of a chip, in place of its name.
enum class Feature : uint8_t {
  /// The MFMA and SMFMAC shapes of CDNA3, and accumulator registers.
  Mfma,
  /// CDNA4's shapes of twice the K, and its block-scaled MFMA.
  WideMfma,
  /// Any of RDNA's matrix instructions, which run on the vector unit.
  Wmma,
  /// RDNA3's, in which both halves of a wave hold all of each operand.
  RepeatedWmma,
  /// RDNA4's WMMA and SWMMAC.
  SplitWmma,
  /// The `fp8` and `bf8` instructions mean the OCP encodings.
  OcpFp8,
  /// The `fp8` and `bf8` instructions mean the FNUZ encodings.
  FnuzFp8,
  /// v_cvt_scalef32_*.
  ScaledConversions,
  /// v_cvt_pk_bf16_f32.
  PackedBf16Conversion,
  /// v_pk_{add,mul,fma}_f32.
  PackedF32,
  /// v_maximum3_f32 and v_pk_maximum3_f16, which keep NaN.
  Maximum3,
  /// Loads of 16 bytes a lane straight into LDS.
  WideLdsLoads,
  /// Loads, stores and LDS each have a wait instruction, and not s_waitcnt.
  SplitWaits,
  /// s_waitcnt leaves out stores, which have s_waitcnt_vscnt.
  StoreWaits,
};

class FeatureSet {
public:
  constexpr FeatureSet(std::initializer_list<Feature> features) {
    for (Feature feature : features)
      bits |= 1u << unsigned(feature);
  }
  bool contains(FeatureSet other) const { return (other.bits & ~bits) == 0; }

private:
  uint32_t bits = 0;
};

/// How a device reaches its peers.
struct Links {
  /// One way.
  double gigabytesPerSecond;
  /// Whether all peers share that rate, as on PCIe, or each has a link.
  bool areShared;
};

/// A compute unit here is what one workgroup runs on: four SIMDs and their
/// LDS. On RDNA that is a workgroup processor, which AMD counts as two units.
struct Chip {
  static constexpr int simdsPerUnit = 4;
  static constexpr int cacheLineBytes = 128;
  /// Of one class of vector registers, which is all an instruction can name.
  static constexpr int addressableRegisters = 256;

  llvm::StringRef name;
  FeatureSet features;
  int waveSize;
  int maxWavesPerSimd;
  /// Vector registers of a SIMD, accumulator registers included.
  int registersPerSimd;
  int registerGranule;
  int ldsBytesPerWorkgroup;
  int ldsBytesPerUnit;
  int ldsGranule;
  Banks banks;
  /// The last word of a raw buffer descriptor that checks its range.
  uint32_t bufferFlags;
  /// The constant offset of a buffer instruction is below this.
  uint32_t bufferOffsetRange;
  /// The cache policy of a buffer access whose data will not be used again.
  uint32_t nontemporalPolicy;
  /// The policy of a load or a store that goes past each cache which some
  /// workgroups of the device do not share.
  uint32_t coherentPolicy;
  /// The cache policies that make a buffer atomic coherent in a workgroup, a
  /// device and the system.
  std::array<uint32_t, 3> atomicPolicies;
  Links links;
  /// The bytes of cache lines that a unit's loads and stores keep in flight.
  int bytesInFlight;
  /// The share of memory's peak bandwidth that a kernel can reach.
  double reachableBandwidth;
  /// The share of the peak clock that is left while all matrix cores are busy.
  double loadedClock;

  bool has(Feature feature) const { return features.contains({feature}); }
  int getMaxRegistersPerWave() const {
    return addressableRegisters * (has(Feature::Mfma) ? 2 : 1);
  }
};

/// Limits on running launches side by side, and preferences that go with them.
struct StreamPolicy {
  int maxStreams = 4;
  /// Zero for no limit.
  int64_t maxWavefronts = 0;
  /// The share of the device that concurrent launches may fill.
  double occupancyCeiling = 1.0;
  double staggerMicroseconds = 0;
  /// Sides of the square tiles to use for FP8 matmuls; empty for any.
  llvm::ArrayRef<int64_t> preferredFp8Tiles;
  /// The compliance from which a weight may be pruned to 2:4.
  double sparsityThreshold = 0.7;
};

struct Device {
  llvm::StringRef name;
  int computeUnits;
  /// Dies with an L2 of their own, to which workgroups are dealt in turn.
  int xcds;
  double gigahertz;
  double terabytesPerSecond;
  /// Whether the cost model was fitted to times measured on this device.
  bool isCalibrated;
  StreamPolicy policy;
};

struct Target {
  const Chip &chip;
  Device device;
};

llvm::ArrayRef<Target> getTargets();

/// Takes a device or a chip, which stands for its usual device, in any case.
/// A chip may carry the feature suffixes that ROCm prints, as `:xnack-`.
/// `:units=28` gives a device like that one with so many compute units.
llvm::Expected<const Target *> findTarget(llvm::StringRef name);

} // namespace rocq

#endif // ROCQ_TARGET_TARGET_H
