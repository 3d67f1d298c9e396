//===- Errata.cpp - Every workaround, and its source ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Errata/Errata.h"

#include "Codegen/Errata/Fixes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Module.h"

#include <climits>

using namespace llvm;
using namespace rocq;
using namespace rocq::errata;

namespace {
/// A row has one of the four kinds of workaround.
struct Erratum {
  /// The names of the chips start with this.
  StringRef chips;
  /// The first major version of LLVM that is known to need no workaround.
  int retiredBy;

  StringRef featureToDrop, passToDrop;
  void (*fixFunction)(Function &) = nullptr;
  Pass *(*createPass)() = nullptr;
  StringRef before;
};
} // namespace

constexpr int noKnownVersion = INT_MAX;

/// "llvm#N" is an issue or a pull request of llvm/llvm-project.
static constexpr Erratum table[] = {
    // v_cvt_scalef32_2xpk16_* runs in several passes, so its result may not
    // overlap a source. llvm#188809.
    {.chips = "gfx950",
     .retiredBy = 23,
     .createPass = createSeparateFp6Results,
     .before = "detect-dead-lanes"},

    // The chip sometimes drops the low sum of v_pk_fma_f32 op_sel:[0,1,0].
    // ROCm/rocMLIR#2459 reports that form alone, but LLVM swaps the factors
    // freely, so no low sum reads any high half here.
    {.chips = "gfx950",
     .retiredBy = noKnownVersion,
     .createPass = createReadPackedFmaFromLowHalves,
     .before = "si-fix-sgpr-copies"},

    // The SDWA peephole folds v_ashrrev_i16 into a user that reads 32 bits,
    // which then sees the sign where the shift leaves zeros. Found on rocq's
    // emulator; llvm#218512 may be the same.
    {.chips = "gfx9",
     .retiredBy = noKnownVersion,
     .createPass = createHideShortShifts,
     .before = "si-peephole-sdwa"},

    // Bytes that are put together become a v_perm_b32, which takes the sign
    // bytes of an arithmetic shift for zeros. llvm#198708.
    {.chips = "gfx",
     .retiredBy = 23,
     .createPass = createHideSignBits,
     .before = "amdgpu-isel"},

    // Operands of up to 24 bits are divided as floats, which is exact only up
    // to 22: llvm#201186, #202753 and #209711. A narrowed signed division also
    // overflows at its least value over -1: llvm#203436.
    {.chips = "gfx",
     .retiredBy = noKnownVersion,
     .createPass = createHideNarrowDividends,
     .before = "amdgpu-codegenprepare"},

    // v_bitop3 gets a wrong truth table when its logic shares a subexpression.
    // llvm#198556, with the tests of llvm#212335.
    {.chips = "gfx950", .retiredBy = 24, .featureToDrop = "bitop3-insts"},

    // A product that is rounded to f16 becomes a v_fma_mix that adds +0, which
    // loses the sign of -0. llvm#214544.
    {.chips = "gfx",
     .retiredBy = 24,
     .createPass = createAddNegativeZero,
     .before = "si-fix-sgpr-copies"},

    // The wait after buffer_wbl2 is dropped when no other access is pending,
    // so a release can overtake its data. llvm#178316.
    {.chips = "gfx9",
     .retiredBy = 23,
     .createPass = createAwaitWriteBacks,
     .before = "si-mode-register"},

    // LLVM takes a load with 63 after it for complete. CDNA stalls while a
    // counter is full, but gfx1100 is reported to overflow. llvm#172932.
    {.chips = "gfx1",
     .retiredBy = noKnownVersion,
     .createPass = createBoundCounters,
     .before = "si-mode-register"},

    // The result of an MFMA of 16 passes needs 20 wait states, but LLVM looks
    // only 19 back, and adds none if exactly 19 have passed. llvm#222040.
    {.chips = "gfx950",
     .retiredBy = 24,
     .createPass = createPadLongMfmas,
     .before = "branch-relaxation"},

    // Where two paths lead from an MFMA to a use of its registers, LLVM may
    // count the wait states of the longer. Found on rocq's emulator.
    {.chips = "gfx9",
     .retiredBy = noKnownVersion,
     .createPass = createPadShortPaths,
     .before = "branch-relaxation"},

    // LLVM selects v_cvt_pk_f32_fp8_e32, which later assemblers, such as
    // Triton's, reject. llvm#224032.
    {.chips = "gfx12",
     .retiredBy = noKnownVersion,
     .fixFunction = widenFp8FromHighWord},

    // The two halves of a VOPD pair may read a stale value if their sources
    // have one parity, and LLVM pairs those. llvm#220348.
    {.chips = "gfx11",
     .retiredBy = noKnownVersion,
     .passToDrop = "gcn-create-vopd"},

    // A WMMA is sunk into a divergent branch. llvm#178314.
    {.chips = "gfx11", .retiredBy = 23, .passToDrop = "machine-sink"},

    // A load of 16 bits disturbs the other half of its register, among other
    // faults of true16. llvm#157795, #160891 and #218371.
    {.chips = "gfx11",
     .retiredBy = noKnownVersion,
     .featureToDrop = "real-true16"},

    // The disassembler fails on an FP4 or FP6 operand of an MFMA in the last
    // four registers, so no tool could read the kernel. Found with
    // llvm-objdump.
    {.chips = "gfx950",
     .retiredBy = noKnownVersion,
     .fixFunction = reserveLastRegisters},
};

static auto getErrata(StringRef chip) {
  return make_filter_range(table, [=](const Erratum &erratum) {
    return chip.starts_with(erratum.chips) &&
           LLVM_VERSION_MAJOR < erratum.retiredBy;
  });
}

std::string errata::getFeatures(StringRef chip) {
  std::string features;
  for (const Erratum &erratum : getErrata(chip))
    if (!erratum.featureToDrop.empty())
      features += (",-" + erratum.featureToDrop).str();
  return features;
}

bool errata::dropsPass(StringRef name, StringRef chip) {
  return !name.empty() && any_of(getErrata(chip), [&](const Erratum &erratum) {
    return erratum.passToDrop == name;
  });
}

void errata::fixModule(Module &module, StringRef chip) {
  for (const Erratum &erratum : getErrata(chip))
    if (erratum.fixFunction)
      for (Function &function : module)
        erratum.fixFunction(function);
}

void errata::createPassesBefore(StringRef next, StringRef chip,
                                SmallVectorImpl<Pass *> &passes) {
  for (const Erratum &erratum : getErrata(chip))
    if (erratum.createPass && erratum.before == next)
      passes.push_back(erratum.createPass());
}
