//===- custom-opt.cpp - rocq-opt, with two more passes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes.h"
#include "rocq/Pipelines/Pipelines.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

int main(int argc, char **argv) {
  rocq::registerPasses();
  registerQuantizeActivations();
  registerStreamWeights();
  DialectRegistry registry;
  rocq::registerDialects(registry);
  return asMainReturnCode(MlirOptMain(argc, argv, "custom-opt\n", registry));
}
