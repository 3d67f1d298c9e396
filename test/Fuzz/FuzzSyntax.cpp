//===- FuzzSyntax.cpp - Any text as rocq's types, attributes and ops ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Guards/Source.h"
#include "rocq/Dialect/Block/IR/BlockOps.h"
#include "rocq/Dialect/Plan/IR/PlanOps.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace rocq;

static OwningOpRef<ModuleOp> parse(StringRef text, MLIRContext &context) {
  auto buffer = llvm::expectedToOptional(
      admitSource(text, "input", context.getDialectRegistry()));
  return buffer ? parseSourceString<ModuleOp>((*buffer)->getBuffer(), &context)
                : nullptr;
}

static std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream);
  return text;
}

/// Upstream prints some of these as text that it cannot read.
static bool hasUnregisteredParts(ModuleOp module) {
  bool found = false;
  AttrTypeReplacer finder;
  finder.addReplacement([&](OpaqueType type) {
    found = true;
    return type;
  });
  finder.addReplacement([&](OpaqueAttr attribute) {
    found = true;
    return attribute;
  });
  finder.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                      /*replaceLocs=*/false,
                                      /*replaceTypes=*/true);
  return found;
}

static void check(StringRef text, MLIRContext &context) {
  OwningOpRef<ModuleOp> module = parse(text, context);
  if (!module)
    return;
  module->walk([](Operation *op) {
    for (Type type : op->getResultTypes())
      if (auto quantized = dyn_cast<QuantizedType>(type))
        quantized.getStorageTypes();
  });
  std::string printed = print(*module);
  OwningOpRef<ModuleOp> again = parse(printed, context);
  if ((!again || print(*again) != printed) && !hasUnregisteredParts(*module))
    llvm::report_fatal_error("this does not read back as it was printed:\n" +
                             Twine(printed));
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // A context keeps every type that it has seen, but takes long to make.
  constexpr int inputsPerContext = 5000;
  static std::unique_ptr<MLIRContext> context;
  static int inputs = 0;
  if (inputs++ % inputsPerContext == 0) {
    context = std::make_unique<MLIRContext>(MLIRContext::Threading::DISABLED);
    context->loadDialect<RocqDialect, block::BlockDialect, plan::PlanDialect,
                         tile::TileDialect>();
    context->allowUnregisteredDialects();
    context->getDiagEngine().registerHandler([](Diagnostic &) {});
  }
  check({data, size}, *context);
  return 0;
}
