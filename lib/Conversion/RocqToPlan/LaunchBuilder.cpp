//===- LaunchBuilder.cpp - A new kernel and its launch --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToPlan/LaunchBuilder.h"

#include "Dialect/Block/Utils/Symbols.h"
#include "Dialect/Rocq/Transforms/Matmuls.h"

using namespace mlir;
using namespace rocq;

static gpu::GPUFuncOp createKernel(Location location, const Twine &name,
                                   int threads) {
  ImplicitLocOpBuilder b(location, location.getContext());
  auto kernel =
      gpu::GPUFuncOp::create(b, name.str(), b.getFunctionType({}, {}));
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  kernel.setKnownBlockSizeAttr(b.getDenseI32ArrayAttr({threads, 1, 1}));
  return kernel;
}

LaunchBuilder::LaunchBuilder(ProgramBuilder &program, Location location,
                             const Twine &name, int threads)
    : KernelBuilder(createKernel(location, name, threads), program.getTarget()),
      program(program), owner(getKernel()) {}

Value LaunchBuilder::read(Value buffer) {
  size_t index = llvm::find(buffers, buffer) - buffers.begin();
  if (index == buffers.size()) {
    buffers.push_back(buffer);
    written.push_back(false);
    (void)getKernel().insertArgument(
        index, LLVM::LLVMPointerType::get(getContext(), /*addressSpace=*/1), {},
        getLoc());
  }
  return getKernel().getArgument(index);
}

Value LaunchBuilder::write(Value buffer) {
  auto pointer = cast<BlockArgument>(read(buffer));
  written[pointer.getArgNumber()] = true;
  return pointer;
}

Int LaunchBuilder::scalar(AffineExpr size) {
  if (!getConstant(size) && !llvm::is_contained(scalars, size)) {
    scalars.push_back(size);
    (void)getKernel().insertArgument(
        getKernel().getNumArguments(), getI32Type(),
        getDictionaryAttr(
            getNamedAttr(plan::sizeAttrName, plan::SizeAttr::get(size))),
        getLoc());
  }
  return KernelBuilder::scalar(size);
}

void LaunchBuilder::setTiling(const Tiling &tiling) {
  getKernel()->setAttr(RocqDialect::tilingAttrName,
                       getTilingAttr(getContext(), tiling));
}

void LaunchBuilder::report(StringRef name, Attribute value) {
  reported.set(name, value);
}

plan::LaunchOp LaunchBuilder::launch(ArrayRef<AffineExpr> grid) {
  gpu::ReturnOp::create(*this);
  gpu::GPUFuncOp kernel = getKernel();
  for (AffineExpr symbol : getUsedSymbols(kernel))
    scalar(symbol);
  // This lets loads move above the kernel's stores.
  for (auto [index, isWritten] : llvm::enumerate(written))
    if (!isWritten)
      kernel.setArgAttr(index, LLVM::LLVMDialect::getNoAliasAttrName(),
                        getUnitAttr());
  if (!reported.empty())
    kernel->setAttr(RocqDialect::reportAttrName,
                    reported.getDictionary(getContext()));
  if (Attribute tiling = kernel->getAttr(RocqDialect::tilingAttrName))
    report("tiling", tiling);

  StringRef name = program.addKernel(std::move(owner));
  auto launch =
      plan::LaunchOp::create(program.getBuilder(), getLoc(), name, buffers,
                             written, scalars, grid, getThreads());
  if (!reported.empty())
    launch.setReportAttr(reported.getDictionary(getContext()));
  for (auto [buffer, isWritten] : llvm::zip(buffers, written))
    if (isWritten && buffer.getDefiningOp<plan::PreparedOp>())
      launch.setPrepare(true);
  return launch;
}
