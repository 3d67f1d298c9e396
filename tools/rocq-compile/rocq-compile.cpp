//===- rocq-compile.cpp - Compiles MLIR to a code object ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Support/Files.h"
#include "Guards/CrashGuard.h"
#include "rocq/CodeObject/Plan.h"
#include "rocq/Pipelines/Compile.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"

using namespace llvm;
using rocq::Output;
using rocq::Stage;

namespace {
enum class ReportForm : uint8_t { None, Text, Json };

cl::OptionCategory category("Options");

template <typename T>
struct Flag : cl::opt<T> {
  Flag(StringRef name, StringRef help, const auto &...modifiers)
      : cl::opt<T>(name, cl::desc(help), cl::cat(category), modifiers...) {}
};
const cl::value_desc file("file");

cl::opt<std::string> input(cl::Positional, cl::desc("<MLIR file, or ->"),
                           cl::init("-"), cl::cat(category));
Flag<std::string> output("o", "Where to write; text goes to - by default",
                         file);
Flag<std::string> target("target",
                         "A chip or a device, such as gfx950 or mi355x",
                         cl::value_desc("name"));
Flag<std::string> entry("entry",
                        "The function to compile, if there are several",
                        cl::value_desc("name"));
Flag<std::string> emit("emit", "Stop at rocq, block, tile, gpu, llvm or asm",
                       cl::value_desc("stage"), cl::init("hsaco"));
Flag<ReportForm>
    report("report", "Print what was chosen, and what it uses",
           cl::ValueOptional,
           cl::values(clEnumValN(ReportForm::Text, "", ""),
                      clEnumValN(ReportForm::Text, "text", "For people"),
                      clEnumValN(ReportForm::Json, "json", "For programs")));
Flag<std::string> planFile("plan", "Also write the launch plan, as JSON", file);
Flag<std::string>
    traceFile("trace", "Also write the modelled schedule, as a Chrome trace",
              file);
Flag<std::string>
    graphFile("graph", "Also write the launches, as a Graphviz graph", file);
Flag<std::string> deviceLibs("device-libs", "Where the ROCm device libs are",
                             cl::value_desc("folder"));
Flag<bool> allowPruning("allow-pruning",
                        "Prune weights that nearly comply with 2:4");
Flag<bool>
    batchInvariant("batch-invariant",
                   "Keep each row's bits independent of the rest of its batch");
Flag<bool> joinLaunches("join-launches", "Make short independent launches one");
Flag<std::string>
    roundActivations("round-activations",
                     "Round the f32 activations of an imported matmul",
                     cl::value_desc("bf16|f16"));
Flag<int> maxStreams("max-streams", "The most streams to use", cl::init(-1));
Flag<int64_t> maxWavefronts("max-wavefronts",
                            "The most wavefronts in flight; 0 for no limit",
                            cl::init(-1));
Flag<double>
    occupancyCeiling("occupancy-ceiling",
                     "The share of the device that launches may fill together",
                     cl::init(-1));
Flag<double> stagger("stagger",
                     "The least microseconds between concurrent starts",
                     cl::init(-1));

} // namespace

static bool wantsPlan() {
  return !planFile.empty() || !traceFile.empty() || !graphFile.empty();
}

static Error addPlanOutputs(StringRef hsaco, SmallVectorImpl<Output> &outputs) {
  Expected<rocq::CodeObject> object = rocq::CodeObject::read(hsaco);
  Expected<rocq::Plan> plan =
      object ? rocq::Plan::read(*object) : object.takeError();
  if (!plan)
    return plan.takeError();
  if (!planFile.empty())
    outputs.push_back({planFile, plan->str()});
  if (!traceFile.empty())
    outputs.push_back({traceFile, plan->chromeTrace()});
  if (!graphFile.empty())
    outputs.push_back({graphFile, plan->graphviz()});
  return Error::success();
}

static Error checkFlags(Stage stage) {
  bool describes = wantsPlan() || report != ReportForm::None;
  if (stage != Stage::Hsaco && describes)
    return createStringError("--report, --plan, --trace and --graph describe "
                             "an HSACO, and do not go with --emit " +
                             emit);
  if (stage == Stage::Hsaco && output.empty() && !describes)
    return createStringError("name the HSACO with -o");
  if (rocq::resolve(output) == "-" && report != ReportForm::None)
    return createStringError("--report and -o - both need standard output");
  StringSet<> taken;
  for (StringRef path : {output.getValue().c_str(), planFile.c_str(),
                         traceFile.c_str(), graphFile.c_str()}) {
    if (Error error = rocq::checkOutput(path, input))
      return error;
    if (!path.empty() && !taken.insert(rocq::resolve(path)).second)
      return createStringError("two outputs would be written to " + path);
  }
  return Error::success();
}

/// Gives false where the diagnostics have said what failed.
static Expected<bool> run() {
  rocq::CompileOptions options{.target = target,
                               .entry = entry,
                               .deviceLibs = deviceLibs,
                               .allowPruning = allowPruning,
                               .maxStreams = maxStreams,
                               .maxWavefronts = maxWavefronts,
                               .occupancyCeiling = occupancyCeiling,
                               .stagger = stagger,
                               .joinLaunches = joinLaunches,
                               .roundActivations = roundActivations,
                               .batchInvariant = batchInvariant};
  if (Error error = rocq::parseStage(emit).moveInto(options.emit))
    return error;
  if (Error error = checkFlags(options.emit))
    return error;
  Expected<std::unique_ptr<MemoryBuffer>> source = rocq::readSource(input);
  if (!source)
    return source.takeError();
  rocq::CompileResult result = rocq::compile(
      (*source)->getBuffer(), (*source)->getBufferIdentifier(), options);
  for (const rocq::CompileDiagnostic &diagnostic : result.diagnostics)
    errs() << diagnostic.text;
  if (!result.succeeded)
    return false;

  SmallVector<Output> outputs;
  if (!output.empty() || options.emit != Stage::Hsaco)
    outputs.push_back(
        {output.empty() ? "-" : output.getValue(), result.output});
  if (wantsPlan())
    if (Error error = addPlanOutputs(result.output, outputs))
      return error;
  if (report != ReportForm::None)
    outputs.push_back({"-", report == ReportForm::Json ? result.reportJson
                                                       : result.reportText});
  if (Error error = rocq::writeAll(outputs))
    return error;
  return true;
}

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  std::shared_ptr<void> handler = rocq::catchFatalErrors();
  cl::HideUnrelatedOptions(category);
  cl::SetVersionPrinter(
      [](raw_ostream &out) { out << "rocq " ROCQ_VERSION "\n"; });
  cl::ParseCommandLineOptions(argc, argv,
                              "Compiles MLIR to an AMDGPU code object.\n");
  Expected<bool> succeeded = run();
  return succeeded ? !*succeeded
                   : rocq::fail("rocq-compile", succeeded.takeError());
}
