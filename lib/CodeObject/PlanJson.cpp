//===- PlanJson.cpp - The launch plan as text -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/CodeObject/Plan.h"

#include "llvm/Support/Base64.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;
using rocq::Plan;
using rocq::Size;
using Kind = Plan::Buffer::Kind;
using Check = Plan::Check;
using Requirement = Plan::Requirement;

static constexpr std::array<StringLiteral, 6> kindNames = {
    "argument", "result", "constant", "workspace", "prepared", "peer"};
static constexpr std::array<StringLiteral, 6> checkNames = {
    "mask", "indices", "compliance", "counts", "gather", "flag"};

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

// llvm::json finds these by the namespace of their argument.
// NOLINTBEGIN(misc-use-internal-linkage)
namespace rocq {

static json::Value toJSON(const Plan::Part &part) {
  return json::Object{
      {"name", part.name}, {"dtype", part.dtype}, {"shape", part.shape}};
}

static json::Value toJSON(const Plan::Tensor &tensor) {
  json::Object object{{"shape", tensor.shape}};
  if (tensor.weight)
    object["weight"] = true;
  if (tensor.tied)
    object["tied"] = *tensor.tied;
  if (!tensor.scalar.empty())
    object["scalar"] = tensor.scalar;
  if (tensor.format.empty()) {
    object["dtype"] = tensor.parts.front().dtype;
    if (int64_t stride = tensor.parts.front().stride)
      object["stride"] = stride;
    return object;
  }
  object["format"] = tensor.format;
  object["sparse"] = tensor.sparse;
  object["parts"] = tensor.parts;
  return object;
}

static json::Value toJSON(const Plan::Buffer &buffer) {
  json::Object object{{"kind", kindNames[static_cast<size_t>(buffer.kind)]}};
  if (buffer.kind == Kind::Argument || buffer.kind == Kind::Result) {
    object["index"] = buffer.index;
    object["part"] = buffer.part;
  } else if (buffer.kind == Kind::Constant) {
    object["data"] = encodeBase64(buffer.data);
  } else if (buffer.kind == Kind::Peer) {
    object["distance"] = buffer.index;
  } else {
    object["bytes"] = buffer.bytes;
  }
  if (buffer.zeroed)
    object["zeroed"] = true;
  if (!buffer.packing.empty()) {
    object["packing"] = buffer.packing;
    object["argument"] = buffer.index;
    object["array"] = buffer.part;
  }
  return object;
}

static json::Value toJSON(const Requirement::Dimension &dimension) {
  return json::Object{{"argument", dimension.argument},
                      {"axis", dimension.axis}};
}

static json::Value toJSON(const Requirement &requirement) {
  return json::Object{
      {"rule", requirement.rule},
      {"dimensions", requirement.dimensions},
      {"size", requirement.size},
      {"relation",
       Requirement::relationNames[static_cast<size_t>(requirement.relation)]},
      {"bound", requirement.bound},
      {"unless_empty", requirement.unlessEmpty}};
}

static json::Value toJSON(const Check &check) {
  json::Object object{{"kind", checkNames[static_cast<size_t>(check.kind)]},
                      {"buffer", check.buffer},
                      {"columns", check.columns}};
  if (!check.origin.empty())
    object["origin"] = check.origin;
  if (check.kind == Check::Kind::Compliance)
    object["share"] = check.share;
  if (check.kind == Check::Kind::Gather)
    object["bits"] = check.bits;
  if (check.kind == Check::Kind::Gather || check.kind == Check::Kind::Counts)
    object["bound"] = check.bound;
  return object;
}

static json::Value toJSON(const Plan::Launch &launch) {
  json::Array arguments;
  for (const Plan::Access &access : launch.pointers)
    arguments.push_back(
        json::Object{{"buffer", access.buffer},
                     {"access", access.written ? "write" : "read"},
                     {"bytes", access.bytes}});
  for (const Size &scalar : launch.scalars)
    arguments.push_back(json::Object{{"i32", scalar}});
  json::Object object{{"kernel", launch.kernel},
                      {"arguments", std::move(arguments)},
                      {"grid", json::Array(launch.grid)},
                      {"block", json::Array(launch.block)},
                      {"stream", launch.stream},
                      {"waits", launch.waits},
                      {"microseconds", launch.microseconds},
                      {"wavefronts", launch.wavefronts},
                      {"fill", launch.fill}};
  if (launch.when)
    object["when"] = json::Object{{"size", launch.when->size},
                                  {"min", launch.when->min},
                                  {"max", launch.when->max}};
  if (launch.start)
    object["start"] = *launch.start;
  if (!launch.report.empty())
    object["report"] = json::Object(launch.report);
  return object;
}

} // namespace rocq

std::string Plan::str() const {
  json::Object object{{"version", storedVersion},
                      {"name", name},
                      {"target", target},
                      {"arguments", arguments},
                      {"results", results},
                      {"buffers", buffers},
                      {"preparations", preparations},
                      {"launches", launches},
                      {"stagger_microseconds", staggerMicroseconds}};
  if (!requirements.empty())
    object["requirements"] = requirements;
  if (!checks.empty())
    object["checks"] = checks;
  return formatv("{0}", json::Value(std::move(object)));
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static bool reject(json::Path path, StringLiteral message) {
  path.report(message);
  return false;
}

namespace {

/// A count or position, which llvm::json cannot read into 32 bits safely.
struct Index {
  uint32_t value = 0;
  operator uint32_t() const { return value; }
};

bool fromJSON(const json::Value &json, Index &index, json::Path path) {
  std::optional<int64_t> value = json.getAsInteger();
  if (!value || !isUInt<31>(*value))
    return reject(path, "expected an integer from 0 to 2^31 - 1");
  index.value = *value;
  return true;
}

} // namespace

static bool mapIndex(json::ObjectMapper &mapper, StringLiteral key,
                     uint32_t &value) {
  Index index;
  bool mapped = mapper.map(key, index);
  value = index;
  return mapped;
}

template <typename Enum>
static bool mapName(json::ObjectMapper &mapper, StringLiteral key,
                    ArrayRef<StringLiteral> names, Enum &value,
                    json::Path path) {
  std::string name;
  if (!mapper.map(key, name))
    return false;
  const auto *found = find(names, name);
  if (found == names.end())
    return reject(path.field(key), "unknown kind");
  value = static_cast<Enum>(found - names.begin());
  return true;
}

template <typename Read, typename T>
static bool mapTriple(json::ObjectMapper &mapper, StringLiteral key,
                      std::array<T, 3> &triple, json::Path path) {
  std::vector<Read> values;
  if (!mapper.map(key, values))
    return false;
  if (values.size() != triple.size())
    return reject(path.field(key), "expected three dimensions");
  copy(values, triple.begin());
  return true;
}

static bool readArgument(const json::Value &json, Plan::Launch &launch,
                         json::Path path) {
  json::ObjectMapper mapper(json, path);
  if (!mapper)
    return false;
  if (json.getAsObject()->get("i32"))
    return mapper.map("i32", launch.scalars.emplace_back());
  if (!launch.scalars.empty())
    return reject(path, "expected an i32, since pointers come first");
  Plan::Access &pointer = launch.pointers.emplace_back();
  std::string access;
  if (!mapIndex(mapper, "buffer", pointer.buffer) ||
      !mapper.map("bytes", pointer.bytes) || !mapper.map("access", access))
    return false;
  pointer.written = access == "write";
  return pointer.written || access == "read" ||
         reject(path.field("access"), "expected read or write");
}

namespace rocq {

static bool fromJSON(const json::Value &json, Plan::Part &part,
                     json::Path path) {
  json::ObjectMapper mapper(json, path);
  return mapper && mapper.map("name", part.name) &&
         mapper.map("dtype", part.dtype) && mapper.map("shape", part.shape);
}

static bool fromJSON(const json::Value &json, Plan::Tensor &tensor,
                     json::Path path) {
  json::ObjectMapper mapper(json, path);
  if (!mapper || !mapper.map("shape", tensor.shape) ||
      !mapper.mapOptional("weight", tensor.weight) ||
      !mapper.mapOptional("scalar", tensor.scalar) ||
      !mapper.mapOptional("format", tensor.format) ||
      (json.getAsObject()->get("tied") &&
       !mapIndex(mapper, "tied", tensor.tied.emplace())))
    return false;
  if (!tensor.format.empty())
    return mapper.map("sparse", tensor.sparse) &&
           mapper.map("parts", tensor.parts);
  tensor.parts = {{.name = "data", .shape = tensor.shape}};
  return mapper.map("dtype", tensor.parts.front().dtype) &&
         mapper.mapOptional("stride", tensor.parts.front().stride);
}

static bool fromJSON(const json::Value &json, Plan::Buffer &buffer,
                     json::Path path) {
  json::ObjectMapper mapper(json, path);
  if (!mapper || !mapName(mapper, "kind", kindNames, buffer.kind, path))
    return false;
  if (buffer.kind == Kind::Argument || buffer.kind == Kind::Result)
    return mapIndex(mapper, "index", buffer.index) &&
           mapIndex(mapper, "part", buffer.part);
  if (buffer.kind == Kind::Peer)
    return mapIndex(mapper, "distance", buffer.index);
  if (buffer.kind == Kind::Prepared && json.getAsObject()->get("packing") &&
      !(mapper.map("packing", buffer.packing) &&
        mapIndex(mapper, "argument", buffer.index) &&
        mapIndex(mapper, "array", buffer.part)))
    return false;
  if (buffer.kind != Kind::Constant)
    return mapper.map("bytes", buffer.bytes) &&
           mapper.mapOptional("zeroed", buffer.zeroed);
  std::string encoded;
  std::vector<char> data;
  if (!mapper.map("data", encoded))
    return false;
  if (errorToBool(decodeBase64(encoded, data)))
    return reject(path.field("data"), "expected Base64");
  buffer.data.assign(data.begin(), data.end());
  return true;
}

static bool fromJSON(const json::Value &json, Requirement::Dimension &dimension,
                     json::Path path) {
  json::ObjectMapper mapper(json, path);
  return mapper && mapIndex(mapper, "argument", dimension.argument) &&
         mapIndex(mapper, "axis", dimension.axis);
}

static bool fromJSON(const json::Value &json, Requirement &requirement,
                     json::Path path) {
  json::ObjectMapper mapper(json, path);
  return mapper && mapper.map("rule", requirement.rule) &&
         mapper.map("dimensions", requirement.dimensions) &&
         mapper.map("size", requirement.size) &&
         mapName(mapper, "relation", Requirement::relationNames,
                 requirement.relation, path) &&
         mapper.map("bound", requirement.bound) &&
         mapper.map("unless_empty", requirement.unlessEmpty);
}

static bool fromJSON(const json::Value &json, Check &check, json::Path path) {
  json::ObjectMapper mapper(json, path);
  if (!mapper || !mapName(mapper, "kind", checkNames, check.kind, path) ||
      !mapIndex(mapper, "buffer", check.buffer) ||
      !mapper.map("columns", check.columns) ||
      !mapper.mapOptional("origin", check.origin))
    return false;
  if (check.kind == Check::Kind::Compliance)
    return mapper.map("share", check.share);
  if (check.kind == Check::Kind::Gather)
    return mapIndex(mapper, "bits", check.bits) &&
           mapper.map("bound", check.bound);
  return check.kind != Check::Kind::Counts || mapper.map("bound", check.bound);
}

static bool fromJSON(const json::Value &json, Plan::Range &range,
                     json::Path path) {
  json::ObjectMapper mapper(json, path);
  return mapper && mapper.map("size", range.size) &&
         mapper.map("min", range.min) && mapper.map("max", range.max);
}

static bool fromJSON(const json::Value &json, Plan::Launch &launch,
                     json::Path path) {
  json::ObjectMapper mapper(json, path);
  std::vector<Index> waits;
  if (!mapper || !mapper.map("kernel", launch.kernel) ||
      !mapTriple<Size>(mapper, "grid", launch.grid, path) ||
      !mapTriple<Index>(mapper, "block", launch.block, path) ||
      !mapper.map("when", launch.when) ||
      !mapIndex(mapper, "stream", launch.stream) ||
      !mapper.map("waits", waits) ||
      !mapper.mapOptional("microseconds", launch.microseconds) ||
      !mapper.mapOptional("wavefronts", launch.wavefronts) ||
      !mapper.mapOptional("fill", launch.fill) ||
      !mapper.map("start", launch.start))
    return false;
  launch.waits.assign(waits.begin(), waits.end());

  const json::Object &object = *json.getAsObject();
  if (const json::Object *report = object.getObject("report"))
    launch.report = *report;
  json::Path argumentsPath = path.field("arguments");
  const json::Array *arguments = object.getArray("arguments");
  if (!arguments)
    return reject(argumentsPath, "expected array");
  for (auto [i, argument] : enumerate(*arguments))
    if (!readArgument(argument, launch, argumentsPath.index(i)))
      return false;
  return true;
}

} // namespace rocq
// NOLINTEND(misc-use-internal-linkage)

/// llvm::json reads 1e999 as an infinity, which it cannot write as JSON, and
/// takes the double 2^63 for an integer, which overflows.
static bool hasSoundNumbers(const json::Value &json) {
  if (const json::Array *array = json.getAsArray())
    return all_of(*array, hasSoundNumbers);
  if (const json::Object *object = json.getAsObject())
    return all_of(*object, [](const auto &entry) {
      return hasSoundNumbers(entry.second);
    });
  double number = json.getAsNumber().value_or(0);
  return std::isfinite(number) && (number != 0x1p63 || json.getAsUINT64());
}

/// llvm::json parses recursively, and has no limit of its own.
static bool nestsTooDeeply(StringRef text) {
  int64_t depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth <= Plan::maxNesting; ++i) {
    if (text[i] == '"')
      inString = !inString;
    else if (inString)
      i += text[i] == '\\';
    else if (text[i] == '[' || text[i] == '{')
      ++depth;
    else if (text[i] == ']' || text[i] == '}')
      --depth;
  }
  return depth > Plan::maxNesting;
}

static Error malformed(Error cause) {
  return createStringError("the plan is malformed: " +
                           toString(std::move(cause)));
}

Expected<Plan> Plan::parse(StringRef text) {
  if (text.size() > maxBytes)
    return createStringError("the plan has %zu bytes, but the limit is %zu",
                             text.size(), maxBytes);
  if (nestsTooDeeply(text))
    return createStringError("the plan nests more than %u deep", maxNesting);
  Expected<json::Value> json = json::parse(text);
  if (!json)
    return malformed(json.takeError());
  if (!hasSoundNumbers(*json))
    return malformed(createStringError("a number is too large"));

  json::Path::Root root("plan");
  json::ObjectMapper mapper(*json, root);
  Plan plan;
  if (!mapper || !mapper.map("version", plan.storedVersion))
    return malformed(root.getError());
  if (plan.storedVersion < 1 || plan.storedVersion > version)
    return createStringError(
        "the plan has version " + Twine(plan.storedVersion) +
        ", but this rocq reads versions 1 to " + Twine(version));
  if (!mapper.map("name", plan.name) || !mapper.map("target", plan.target) ||
      !mapper.map("arguments", plan.arguments) ||
      !mapper.map("results", plan.results) ||
      !mapper.map("buffers", plan.buffers) ||
      !mapper.mapOptional("requirements", plan.requirements) ||
      !mapper.mapOptional("checks", plan.checks) ||
      !mapper.map("preparations", plan.preparations) ||
      !mapper.map("launches", plan.launches) ||
      !mapper.mapOptional("stagger_microseconds", plan.staggerMicroseconds))
    return malformed(root.getError());
  if (Error error = plan.verify())
    return std::move(error);
  return plan;
}
