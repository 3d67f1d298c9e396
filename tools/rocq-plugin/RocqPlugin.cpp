//===- RocqPlugin.cpp - rocq inside a stock mlir-opt ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Pipelines/Pipelines.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "rocq", LLVM_VERSION_STRING,
          [](mlir::DialectRegistry *registry) {
            rocq::registerDialects(*registry);
          }};
}

mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "rocq", LLVM_VERSION_STRING,
          rocq::registerPasses};
}
