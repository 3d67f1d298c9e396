//===- Checks.cpp - Holds a call's data to the plan -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Checks.h"
#include "Runtime/Signature.h"
#include "rocq/Numerics/Format.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;
using Check = Plan::Check;
using Kind = Plan::Buffer::Kind;

static_assert(Scan::Gather == static_cast<int>(Check::Kind::Gather));

//===----------------------------------------------------------------------===//
// Working out a check
//===----------------------------------------------------------------------===//

static Error mismatch(const Plan &plan, const Check &check) {
  return fail(
      "the plan is invalid: {0} does not have the size that its check gives it",
      plan.nameOf(check.buffer));
}

/// Says what a zero is in the format of the check's argument.
static Error describeCodes(const Plan &plan, const Check &check,
                           ArrayRef<Tensor> arguments, Inspection &inspection) {
  uint32_t position = plan.buffers[check.buffer].index;
  const Plan::Tensor &type = plan.arguments[position];
  Expected<Format> format = Format::parse(type.formatOrDtype());
  if (!format)
    return fail("the plan is invalid: {0}", toString(format.takeError()));
  Scan &scan = inspection.scan;
  scan.bits = format->getBits();
  // The one float with no -0 has its NaN there.
  bool hasSignedZero = getInfo(format->element).isFloat() &&
                       format->element != Element::E4M3FNUZ;
  scan.magnitude = maskTrailingOnes<uint32_t>(scan.bits - hasSignedZero);
  scan.zero = format->element == Element::Ternary;
  if (!format->hasZeroPoints)
    return Error::success();

  const Tensor &tensor = arguments[position];
  constexpr size_t zeroPointsPart = 2;
  if (tensor.parts.size() <= zeroPointsPart)
    return mismatch(plan, check);
  inspection.zeroPoints = tensor.parts[zeroPointsPart];
  scan.height = tensor.shape.size() > 1
                    ? std::clamp<int64_t>(tensor.shape.end()[-2], 1, INT32_MAX)
                    : 1;
  auto getExtent = [](int32_t block) {
    return block == Format::whole ? INT32_MAX : block;
  };
  scan.blockRows = getExtent(format->blockRows);
  scan.blockColumns = getExtent(format->blockColumns);
  return Error::success();
}

/// `bytes`, the size of the buffer, is not 0.
static Expected<Inspection> resolve(const Plan &plan, uint32_t position,
                                    uint64_t bytes, const Symbols &symbols,
                                    ArrayRef<Tensor> arguments) {
  const Check &check = plan.checks[position];
  Expected<Shape> sizes = symbols.shape({check.columns, check.bound});
  if (!sizes)
    return sizes.takeError();
  int64_t columns = (*sizes)[0];
  uint32_t bound = std::min<int64_t>((*sizes)[1], UINT32_MAX);

  Inspection inspection{.check = position, .data = {.bytes = bytes}};
  if (const Plan::Buffer &buffer = plan.buffers[check.buffer];
      buffer.kind == Kind::Argument)
    inspection.data.data = arguments[buffer.index].parts[buffer.part].data;
  Scan &scan = inspection.scan;
  scan.kind = static_cast<uint32_t>(check.kind);
  scan.columns = columns;
  switch (check.kind) {
  case Check::Kind::Mask:
    scan.bits = 8;
    scan.magnitude = UINT8_MAX;
    break;
  case Check::Kind::Indices:
    scan.bits = 1;
    break;
  case Check::Kind::Compliance:
    if (Error error = describeCodes(plan, check, arguments, inspection))
      return std::move(error);
    break;
  case Check::Kind::Counts:
    scan.bits = 32;
    inspection.tolerated = bound;
    break;
  case Check::Kind::Gather:
    scan.bits = check.bits;
    scan.bound = bound;
    break;
  case Check::Kind::Flag:
    return inspection;
  }

  if (columns > INT32_MAX || (columns && bytes / scan.rowBytes() > INT32_MAX))
    return fail("the shapes are too large: {0} has 2^31 rows or columns",
                plan.nameOf(check.buffer));
  if (columns == 0 || bytes % scan.rowBytes() != 0)
    return mismatch(plan, check);
  scan.rows = bytes / scan.rowBytes();
  if (scan.blockRows && (scan.rows % scan.height != 0 ||
                         scan.zeroPointAt(scan.rows - 1, scan.columns - 1) >=
                             inspection.zeroPoints.bytes))
    return mismatch(plan, check);
  // A share that was measured may have been written as an f32.
  constexpr double rounding = 1e-7;
  if (check.share < 1)
    inspection.tolerated = static_cast<uint64_t>((1 - check.share + rounding) *
                                                 scan.rows * scan.items());
  return inspection;
}

static std::string describe(const Check &check, Fault fault, bool isArgument) {
  uint32_t nibble = fault.detail & 15;
  std::string group =
      formatv("row {0}, group {1}", fault.place, fault.detail >> 4);
  auto value = static_cast<int32_t>(fault.detail);
  switch (check.kind) {
  case Check::Kind::Mask:
    return formatv("the mask keeps {0} elements of {1}; 2:4 allows two", nibble,
                   group);
  case Check::Kind::Indices:
    return formatv("the 2:4 indices of {0} are {1} and {2}; the first must be "
                   "less than the second",
                   group, nibble & 3, nibble >> 2);
  case Check::Kind::Compliance:
    return formatv("the weight complies with 2:4 less than its rocq.compliance "
                   "of {0:f4} says; {1} has {2} non-zeros",
                   check.share, group, nibble);
  case Check::Kind::Counts:
    if (fault.place == Scan::nowhere)
      return "the counts add up to more rows than there are";
    return formatv("count {0} is {1}, but none may be negative", fault.place,
                   value);
  case Check::Kind::Gather:
    if (!isArgument)
      return "an index that the program computed is outside its axis";
    return formatv(
        "element {0} is {1}{2}, which is outside the axis that it indexes",
        fault.place, value,
        value == INT32_MAX || value == INT32_MIN ? " or beyond" : "");
  case Check::Kind::Flag:
    return "";
  }
  llvm_unreachable("every kind is handled");
}

static Error refuse(const Plan &plan, uint32_t position, Fault fault) {
  const Check &check = plan.checks[position];
  const Plan::Buffer &buffer = plan.buffers[check.buffer];
  if (check.kind == Check::Kind::Flag)
    return fail("{0}", check.origin);
  bool isArgument = buffer.kind == Kind::Argument;
  return fail("{0}{1}{2}", check.origin.empty() ? "" : check.origin + ": ",
              isArgument ? formatv("argument {0}: ", buffer.index).str() : "",
              describe(check, fault, isArgument));
}

static Error inspectOnHost(const Plan &plan, const Inspection &inspection) {
  const Scan &scan = inspection.scan;
  const auto *data = static_cast<const uint8_t *>(inspection.data.data);
  const auto *zeroPoints =
      static_cast<const uint8_t *>(inspection.zeroPoints.data);
  uint64_t cost = 0;
  for (uint32_t row = 0; row < scan.rows; ++row) {
    for (uint32_t item = 0; item < scan.items(); ++item) {
      Fault fault = scan.inspect(data, zeroPoints, row, item);
      cost += fault.cost;
      if (cost > inspection.tolerated)
        return refuse(plan, inspection.check, fault);
    }
  }
  return Error::success();
}

Error rocq::runtime::checkHostArguments(const Plan &plan,
                                        ArrayRef<Tensor> arguments) {
  Expected<Symbols> symbols = Symbols::bind(plan, arguments);
  if (!symbols)
    return symbols.takeError();
  for (auto [position, check] : enumerate(plan.checks)) {
    const Plan::Buffer &buffer = plan.buffers[check.buffer];
    // A whole weight is read much faster where it is going.
    if (buffer.kind != Kind::Argument ||
        check.kind == Check::Kind::Compliance ||
        buffer.part >= arguments[buffer.index].parts.size())
      continue;
    uint64_t bytes = arguments[buffer.index].parts[buffer.part].bytes;
    if (bytes == 0)
      continue;
    Expected<Inspection> inspection =
        resolve(plan, position, bytes, *symbols, arguments);
    if (!inspection)
      return inspection.takeError();
    if (Error error = inspectOnHost(plan, *inspection))
      return error;
  }
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Checker
//===----------------------------------------------------------------------===//

// Defines `scanKernels`, with the code object of Scan.clcpp for each chip.
#include "Runtime/ScanKernels.inc"

Expected<std::unique_ptr<Checker>>
Checker::load(Device &device, const Plan &plan, StringRef chip) {
  std::unique_ptr<Checker> checker(new Checker(device, plan));
  for (const Check &check : plan.checks)
    checker->followsFromWeights.push_back(
        plan.followsFromWeights(check.columns) &&
        plan.followsFromWeights(check.bound));
  if (all_of(plan.checks,
             [&](const Check &check) { return checker->isForHost(check); }))
    return checker;

  const auto *found = find_if(
      scanKernels, [&](const auto &entry) { return entry.first == chip; });
  if (found == std::end(scanKernels))
    return fail("the checks of {0} cannot run on a {1}", plan.name, chip);
  Expected<CodeObject> object = CodeObject::read(toStringRef(found->second));
  if (!object)
    return object.takeError();
  if (Error error = device.loadModule(*object).moveInto(checker->module))
    return std::move(error);
  for (auto [name, kernel] : {std::pair("rocq_scan", &checker->scan),
                              std::pair("rocq_poison", &checker->poison)})
    if (Error error =
            device.findKernel(checker->module, name).moveInto(*kernel))
      return std::move(error);
  if (Error error =
          checker->allocateReports(nullptr).moveInto(checker->graphReports))
    return std::move(error);
  if (Error error = device.synchronize(nullptr))
    return std::move(error);
  return checker;
}

bool Checker::isForHost(const Check &check) const {
  return device.usesHostMemory() &&
         plan.buffers[check.buffer].kind == Kind::Argument;
}

Expected<Handle> Checker::allocateReports(Stream stream) const {
  Expected<Handle> reports = device.allocate(reportBytes());
  if (reports)
    if (Error error = device.zero({reports->get(), reportBytes()}, stream))
      return std::move(error);
  return reports;
}

Expected<Inspections> Checker::select(ArrayRef<uint64_t> prepared,
                                      ArrayRef<uint64_t> launched,
                                      const Symbols &symbols,
                                      ArrayRef<Tensor> arguments) const {
  Inspections inspections;
  for (auto [position, check] : enumerate(plan.checks)) {
    uint64_t bytes = followsFromWeights[position] ? prepared[check.buffer] : 0;
    bool isCheckedOnce = followsFromWeights[position] &&
                         plan.buffers[check.buffer].kind == Kind::Prepared;
    if (!launched.empty() && !isCheckedOnce)
      bytes = std::max(bytes, launched[check.buffer]);
    if (bytes != 0)
      if (Error error = resolve(plan, position, bytes, symbols, arguments)
                            .moveInto(inspections.emplace_back()))
        return std::move(error);
  }
  return inspections;
}

Error Checker::runOnHost(Inspections &inspections,
                         function_ref<Error()> finishQueued) const {
  auto runsOnHost = [&](const Inspection &inspection) {
    return isForHost(plan.checks[inspection.check]);
  };
  for (const Inspection &inspection :
       make_filter_range(inspections, runsOnHost)) {
    // The argument may be a result of a call that is still queued. A rank
    // waits only if it must, as the others may be waiting for this thread.
    if (plan.ranks() > 1 && !errorToBool(inspectOnHost(plan, inspection)))
      continue;
    if (Error error = finishQueued())
      return error;
    if (Error error = inspectOnHost(plan, inspection))
      return error;
  }
  erase_if(inspections, runsOnHost);
  return Error::success();
}

Error Checker::reserve(Ledger &ledger, const Inspections &inspections,
                       Stream stream, bool isCaptured) {
  if (inspections.empty() || ledger.tally)
    return Error::success();
  if (isCaptured) {
    ledger.reports = graphReports;
    hasGraphs = true;
  } else if (Error error = allocateReports(stream).moveInto(ledger.reports)) {
    return error;
  }
  return device.allocate(tallyBytes()).moveInto(ledger.tally);
}

void Checker::locateFlags(const Ledger &ledger, const Inspections &inspections,
                          MutableArrayRef<void *> addresses) const {
  for (const Inspection &inspection : inspections)
    if (isFlag(inspection))
      addresses[plan.checks[inspection.check].buffer] =
          static_cast<uint64_t *>(ledger.reports.get()) + inspection.check;
}

static SmallVector<int32_t> toScalars(std::initializer_list<uint32_t> words) {
  return {words.begin(), words.end()};
}

Error Checker::issue(const Ledger &ledger, const Inspections &inspections,
                     ArrayRef<void *> addresses, ArrayRef<Tensor> results,
                     Stream stream) const {
  auto scans = make_filter_range(
      inspections, [&](const Inspection &each) { return !isFlag(each); });
  if (scans.empty())
    return Error::success();
  Span tally = {ledger.tally.get(), tallyBytes()};
  Span reports = {ledger.reports.get(), reportBytes()};
  if (Error error = device.zero(tally, stream))
    return error;

  // Enough workgroups to fill a device; each strides over the rest.
  constexpr uint32_t mostWorkgroups = 2048;
  for (auto [check, s, tolerated, data, zeroPoints] : scans) {
    data.data = addresses[plan.checks[check].buffer];
    uint32_t across =
        std::min(divideCeil(s.items(), scanThreads), mostWorkgroups);
    uint32_t down = std::min(s.rows, mostWorkgroups / across);
    if (Error error = device.launch(
            {scan,
             {across, down, 1},
             {scanThreads, 1, 1},
             {{data, false, "checked buffer"},
              {zeroPoints, false, "its zero points"},
              {tally, true, "tally"},
              {reports, true, "reports"}},
             toScalars({check, Lo_32(tolerated), Hi_32(tolerated), across, down,
                        s.kind, s.rows, s.columns, s.bits, s.bound, s.magnitude,
                        s.zero, s.blockRows, s.blockColumns, s.height})},
            stream))
      return error;
  }

  // These have work only after a failure, so they are few.
  constexpr uint64_t mostPoisoners = 32;
  for (auto [type, result] : zip(plan.results, results)) {
    for (Span part : result.parts) {
      // A tied result holds data of earlier calls.
      if (part.bytes == 0 || type.tied)
        continue;
      uint32_t workgroups =
          std::min(divideCeil(part.bytes, 16 * scanThreads), mostPoisoners);
      if (Error error = device.launch(
              {poison,
               {workgroups, 1, 1},
               {scanThreads, 1, 1},
               {{tally, false, "tally"}, {part, true, "poisoned result"}},
               toScalars({Lo_32(part.bytes), Hi_32(part.bytes), workgroups})},
              stream))
        return error;
    }
  }
  return Error::success();
}

Error Checker::report(const Ledger &ledger, Stream stream) const {
  if (!ledger.reports)
    return Error::success();
  Span reports = {ledger.reports.get(), reportBytes()};
  std::vector<uint64_t> words(plan.checks.size());
  if (Error error = device.download(words.data(), reports, stream))
    return error;
  auto found = find_if(words, [](uint64_t word) { return word != 0; });
  if (found == words.end())
    return Error::success();
  if (Error error = device.upload(
          reports, std::vector<uint64_t>(words.size()).data(), stream))
    return error;
  return refuse(plan, found - words.begin(), Fault::unpack(*found));
}

Error Checker::reportGraphs(Stream stream) const {
  return hasGraphs ? report({.reports = graphReports}, stream)
                   : Error::success();
}
