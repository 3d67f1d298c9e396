//===- Describe.cpp - What machine code uses ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/GpuToHsaco/Describe.h"

#include "rocq/CodeObject/Plan.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h"
#include "rocq/Planning/Occupancy.h"

using namespace mlir;
using namespace rocq;

static void addResources(Builder &builder, const KernelInfo &kernel,
                         const Chip &chip, NamedAttrList &entries) {
  int waves = llvm::divideCeil(kernel.maxWorkgroupSize, chip.waveSize);
  Occupancy occupancy =
      computeOccupancy(chip, {waves, int(kernel.vgprs), kernel.ldsBytes});
  const std::pair<StringRef, int64_t> figures[] = {
      {"threads", kernel.maxWorkgroupSize},
      {"vgprs", kernel.vgprs},
      {"agprs", kernel.agprs},
      {"sgprs", kernel.sgprs},
      {"vgpr_spills", kernel.vgprSpills},
      {"sgpr_spills", kernel.sgprSpills},
      {"scratch_bytes", kernel.scratchBytes},
      {"lds_bytes", kernel.ldsBytes},
      {"waves_per_simd", occupancy.wavesPerSimd},
      {"workgroups_per_unit", occupancy.workgroupsPerUnit}};

  entries.set("name", builder.getStringAttr(kernel.name));
  entries.set("occupancy_limit", builder.getStringAttr(occupancy.limit));
  for (auto [name, value] : figures)
    entries.set(name, builder.getI64IntegerAttr(value));
}

llvm::Error rocq::describeBinary(gpu::BinaryOp binary, gpu::GPUModuleOp kernels,
                                 const Target &target, bool hasPlan) {
  llvm::Expected<CodeObject> object = CodeObject::read(
      cast<gpu::ObjectAttr>(binary.getObjects()[0]).getObject());
  if (!object)
    return object.takeError();
  // No code object leaves here that the runtime would refuse.
  llvm::Expected<Plan> plan = hasPlan ? Plan::read(*object) : Plan();
  if (!plan)
    return plan.takeError();
  llvm::StringMap<double> times;
  for (const Plan::Launch &launch :
       llvm::concat<Plan::Launch>(plan->preparations, plan->launches))
    times.try_emplace(launch.kernel, launch.microseconds);

  Builder builder(kernels);
  SymbolTable symbols(kernels);
  SmallVector<Attribute> reports;
  SetVector<Attribute> spilled;
  for (const KernelInfo &kernel : object->kernels()) {
    NamedAttrList entries;
    TilingAttr tiling;
    if (Operation *source = symbols.lookup(kernel.name)) {
      entries =
          source->getAttrOfType<DictionaryAttr>(RocqDialect::reportAttrName);
      tiling = source->getAttrOfType<TilingAttr>(RocqDialect::tilingAttrName);
    }
    if (tiling)
      entries.set("tiling", tiling);
    constexpr StringLiteral timeName = "modelled_microseconds";
    if (double time = times.lookup(kernel.name);
        time > 0 && !entries.get(timeName))
      entries.set(timeName, builder.getF64FloatAttr(time));
    addResources(builder, kernel, target.chip, entries);
    reports.push_back(entries.getDictionary(builder.getContext()));

    if (!kernel.vgprSpills && !kernel.sgprSpills)
      continue;
    if (tiling)
      spilled.insert(tiling);
    // LLVM has open faults in its spill code: llvm#222368, llvm#225054.
    emitWarning(kernels.getLoc())
        << "kernel '" << kernel.name << "' spills " << kernel.vgprSpills
        << " vector and " << kernel.sgprSpills
        << " scalar registers, which is slow and which LLVM sometimes "
           "compiles wrongly; check it on the emulator";
  }
  binary->setAttr(RocqDialect::reportAttrName,
                  builder.getDictionaryAttr(
                      {{"chip", builder.getStringAttr(target.chip.name)},
                       {"device", builder.getStringAttr(target.device.name)},
                       {"kernels", builder.getArrayAttr(reports)}}));
  if (!spilled.empty())
    binary->setAttr(spilledTilingsAttrName,
                    builder.getArrayAttr(spilled.getArrayRef()));
  return llvm::Error::success();
}
