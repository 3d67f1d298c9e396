//===- Compile.cpp - From MLIR text to a code object ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Guards/CrashGuard.h"
#include "Guards/Source.h"
#include "Pipelines/Report.h"
#include "Pipelines/Stages.h"
#include "rocq/Dialect/Plan/Transforms/Export.h"
#include "rocq/Dialect/Rocq/IR/Interrupt.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"

#include <mutex>

using namespace mlir;
using namespace rocq;

namespace {
/// Keeps each diagnostic, both in parts and as MLIR would print it.
class DiagnosticRecorder {
public:
  DiagnosticRecorder(llvm::SourceMgr &sources, MLIRContext &context,
                     std::vector<CompileDiagnostic> &records)
      : stream(text), printer(sources, &context, stream),
        handler(&context, [this, &records](Diagnostic &diagnostic) {
          records.push_back(record(diagnostic));
        }) {}

private:
  struct Printer : SourceMgrDiagnosticHandler {
    using SourceMgrDiagnosticHandler::emitDiagnostic;
    using SourceMgrDiagnosticHandler::SourceMgrDiagnosticHandler;
  };

  CompileDiagnostic record(Diagnostic &diagnostic) {
    static constexpr const char *severities[] = {"note", "warning", "error",
                                                 "remark"};
    printer.emitDiagnostic(diagnostic);
    CompileDiagnostic result = {
        .severity = severities[llvm::to_underlying(diagnostic.getSeverity())],
        .message = diagnostic.str(),
        .text = std::exchange(text, {})};
    if (auto at = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>()) {
      result.file = at.getFilename().str();
      result.line = at.getLine();
      result.column = at.getColumn();
    }
    return result;
  }

  std::string text;
  llvm::raw_string_ostream stream;
  Printer printer;
  ScopedDiagnosticHandler handler;
};

struct StopBetweenPasses : PassInstrumentation {
  void runAfterPass(Pass *pass, Operation *op) override {
    if (isInterrupted(op->getContext()))
      signalPassFailure(pass);
  }
};

/// What to do with a module once it is parsed.
struct Job {
  function_ref<LogicalResult(PassManager &)> addPasses;
  /// Reads the module if the passes succeed.
  function_ref<void(ModuleOp, CompileResult &)> finish;
  std::function<bool()> isInterrupted;
};
} // namespace

static OwningOpRef<ModuleOp> parse(StringRef source, StringRef name,
                                   llvm::SourceMgr &sources,
                                   MLIRContext &context) {
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> buffer =
      admitSource(source, name, context.getDialectRegistry());
  if (!buffer) {
    emitError(UnknownLoc::get(&context), llvm::toString(buffer.takeError()));
    return nullptr;
  }
  sources.AddNewSourceBuffer(std::move(*buffer), SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(
      sources, ParserConfig(&context, /*verifyAfterParse=*/false));
  if (!module || failed(verifySource(*module)))
    return nullptr;
  return module;
}

static void addReport(DictionaryAttr kernels, CompileResult &result) {
  llvm::json::Value json = plan::toJson(kernels);
  llvm::json::Object &report = *json.getAsObject();
  llvm::json::Array remarks;
  for (const CompileDiagnostic &diagnostic : result.diagnostics)
    remarks.push_back(llvm::json::fixUTF8(diagnostic.message));
  report["remarks"] = std::move(remarks);
  report["version"] = 1;
  result.reportText = formatReport(report);
  result.reportJson = llvm::formatv("{0:2}\n", json);
}

static CompileResult runUnguarded(StringRef source, StringRef name,
                                  const Job &job) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  if (job.isInterrupted)
    context.registerActionHandler(
        [&](function_ref<void()> goOn, const tracing::Action &action) {
          if (!isa<Checkpoint>(action) || !job.isInterrupted())
            goOn();
        });

  CompileResult result;
  llvm::SourceMgr sources;
  DiagnosticRecorder recorder(sources, context, result.diagnostics);
  OwningOpRef<ModuleOp> module = parse(source, name, sources, context);
  auto pm = PassManager::on<ModuleOp>(&context);
  pm.addInstrumentation(std::make_unique<StopBetweenPasses>());
  result.succeeded =
      module && succeeded(job.addPasses(pm)) && succeeded(pm.run(*module));
  if (result.succeeded)
    job.finish(*module, result);
  else if (isInterrupted(&context))
    emitError(UnknownLoc::get(&context), "the compile was interrupted");
  return result;
}

static CompileResult run(StringRef source, StringRef name, const Job &job) {
  CompileResult result;
  if (llvm::Error crash =
          runGuarded([&] { result = runUnguarded(source, name, job); })) {
    std::string message = llvm::toString(std::move(crash));
    result.diagnostics.push_back(
        {.severity = "error",
         .message = message,
         .file = name.str(),
         .text = (name + ": error: " + message + "\n").str()});
  }
  return result;
}

static void print(ModuleOp module, OpPrintingFlags flags,
                  CompileResult &result) {
  llvm::raw_string_ostream stream(result.output);
  module->print(stream, flags.assumeVerified());
}

CompileResult rocq::compile(StringRef source, StringRef name,
                            const CompileOptions &options) {
  auto build = [&](PassManager &pm) {
    pm.enableVerifier(false);
    pm.addPass(createToHsacoPass(options));
    return success();
  };
  auto finish = [&](ModuleOp module, CompileResult &result) {
    if (options.emit <= Stage::Gpu)
      return print(module, {}, result);
    gpu::BinaryOp binary = getEmittedBinary(module);
    result.output =
        cast<gpu::ObjectAttr>(binary.getObjects()[0]).getObject().str();
    if (auto report =
            binary->getAttrOfType<DictionaryAttr>(RocqDialect::reportAttrName))
      addReport(report, result);
  };
  return run(source, name, {build, finish, options.isInterrupted});
}

CompileResult rocq::runPasses(StringRef source, StringRef name,
                              StringRef pipeline,
                              std::function<bool()> isInterrupted) {
  static std::once_flag registered;
  std::call_once(registered, registerPasses);
  auto build = [&](PassManager &pm) -> LogicalResult {
    std::string problem;
    llvm::raw_string_ostream stream(problem);
    if (failed(parsePassPipeline(pipeline, pm, stream)))
      return emitError(UnknownLoc::get(pm.getContext()), problem);
    return success();
  };
  auto finish = [](ModuleOp module, CompileResult &result) {
    print(module, OpPrintingFlags().printGenericOpForm(), result);
  };
  return run(source, name, {build, finish, std::move(isInterrupted)});
}
