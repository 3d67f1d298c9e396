//===- CodecLibrary.cpp - The codecs, for other compilers -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Codecs/Quantizer.h"
#include "rocq/Conversion/KernelPasses.h"
#include "rocq/Dialect/Plan/IR/PlanOps.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace rocq;

/// Eight codes of any element fill whole bytes of one i64.
constexpr int wordCodes = 8;

static void addFunction(KernelBuilder &k, gpu::GPUModuleOp library,
                        const Twine &name, TypeRange arguments, Type result,
                        function_ref<Value(ValueRange)> body) {
  k.setInsertionPointToEnd(library.getBody());
  auto function = gpu::GPUFuncOp::create(k, name.str(),
                                         k.getFunctionType(arguments, result));
  k.setInsertionPointToStart(&function.front());
  gpu::ReturnOp::create(k, body(function.getArguments()));
}

static void addCodec(KernelBuilder &k, gpu::GPUModuleOp library,
                     const Preset &preset) {
  Format format = preset.format;
  std::string prefix = ("rocq_" + preset.name).str();
  Type i32 = k.getI32Type(), i64 = k.getI64Type(), f32 = k.getF32Type();
  auto unpackScale = [&](Value packed) -> BlockScale {
    Int bits = k.wrap(packed);
    return format.hasZeroPoints ? BlockScale{bits & 0xFFFF, bits >> 16}
                                : BlockScale{bits};
  };

  for (ScaleRule rule :
       {ScaleRule::Even, ScaleRule::Floor, ScaleRule::Ceil, ScaleRule::RCeil}) {
    if (rule != ScaleRule::Even && format.scale != ScaleType::E8M0)
      break;
    addFunction(k, library, prefix + "_scale_" + getName(rule),
                SmallVector<Type>(1 + format.hasZeroPoints, i32), i32,
                [&](ValueRange range) {
                  BlockScale block =
                      Quantizer(k, format, rule).chooseScale(range, {});
                  return k.i32(block.scale | block.zeroPoint << 16);
                });
  }

  Quantizer quantizer(k, format);
  int dwords = llvm::divideCeil(wordCodes * format.getBits(), 32);
  SmallVector<Type> valuesAndScale(wordCodes, f32);
  valuesAndScale.push_back(i32);
  addFunction(
      k, library, prefix + "_encode", valuesAndScale, i64,
      [&](ValueRange arguments) {
        Value values = concatenate(k, arguments.drop_back());
        // The caller may give any scale. A clamp also keeps its compiler from
        // fusing the division by that scale with the rounding.
        Int codes = k.wrap(quantizer
                               .encode(values, unpackScale(arguments.back()),
                                       /*alwaysClamps=*/true)
                               .data);
        return k.i64(dwords == 1 ? codes[0]
                                 : wide(codes[0]) | wide(codes[1]) << 32);
      });
  addFunction(k, library, prefix + "_decode", {i64, i32, i32}, f32,
              [&](ValueRange arguments) -> Value {
                Value codes =
                    slice(k, reinterpret(k, arguments[0], i32), 0, dwords);
                Value values = quantizer.decode(
                    {unpackScale(arguments[1]), wordCodes, codes});
                return LLVM::ExtractElementOp::create(k, values, arguments[2]);
              });
}

namespace rocq {
#define GEN_PASS_DEF_ADDCODECLIBRARYPASS
#include "rocq/Conversion/KernelPasses.h.inc"

namespace {
struct AddCodecLibrary : impl::AddCodecLibraryPassBase<AddCodecLibrary> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Target *target = getTarget(module);
    if (!target)
      return signalPassFailure();
    ImplicitLocOpBuilder b(module.getLoc(), &getContext());
    auto library = gpu::GPUModuleOp::create(b, "codecs");
    SymbolTable(module).insert(library);

    // The quantizer builds through a kernel, which is not kept.
    OwningOpRef<gpu::GPUFuncOp> unused =
        gpu::GPUFuncOp::create(b, "codecs", b.getFunctionType({}, {}));
    unused->setKnownBlockSizeAttr(
        b.getDenseI32ArrayAttr({target->chip.waveSize, 1, 1}));
    KernelBuilder k(*unused, *target);
    for (const Preset &preset : getPresets())
      if (preset.format.blockRows == 1 &&
          preset.format.blockColumns != Format::whole &&
          !preset.format.hasFactor && !preset.format.isReadOnly())
        addCodec(k, library, preset);
  }
};
} // namespace
} // namespace rocq
