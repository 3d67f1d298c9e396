//===- rocq-opt.cpp - Runs rocq's and MLIR's passes -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Support/Files.h"
#include "Guards/CrashGuard.h"
#include "Guards/Source.h"
#include "rocq/Pipelines/Pipelines.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"

using namespace llvm;

/// Upstream's driver has no limits on its input, and deletes the earlier output
/// when a pass fails. Gives false where the diagnostics have said what failed.
static Expected<bool> run(StringRef input, StringRef output,
                          mlir::DialectRegistry &registry) {
  if (Error error = rocq::checkOutput(output, input))
    return error;
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  std::unique_ptr<MemoryBuffer> source = MemoryBuffer::getMemBuffer("");
  if (!config.shouldShowDialects() && !config.shouldListPasses())
    if (Error error = rocq::readSource(input).moveInto(source))
      return error;
  if (Error error = rocq::admitSource(source->getBuffer(),
                                      source->getBufferIdentifier(), registry)
                        .moveInto(source))
    return error;

  std::string text;
  raw_string_ostream stream(text);
  bool succeeded = false;
  if (Error crash = rocq::runGuarded([&] {
        succeeded =
            mlir::MlirOptMain(stream, std::move(source), registry, config)
                .succeeded();
      }))
    return crash;
  // A test with split input reads the parts that passed.
  if (succeeded || output == "-")
    if (Error error = rocq::writeAll({{output.str(), std::move(text)}}))
      return error;
  return succeeded;
}

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  std::shared_ptr<void> handler = rocq::catchFatalErrors();
  mlir::registerAllPasses();
  rocq::registerPasses();

  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  rocq::registerDialects(registry);
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "rocq's pass driver\n", registry);
  Expected<bool> succeeded = run(input, output, registry);
  return succeeded ? !*succeeded
                   : rocq::fail("rocq-opt", succeeded.takeError());
}
