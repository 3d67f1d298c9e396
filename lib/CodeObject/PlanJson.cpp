//===- PlanJson.cpp - The launch plan as text -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/CodeObject/Plan.h"

#include "llvm/Support/Base64.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <set>

using namespace llvm;
using rocq::Plan;
using rocq::Size;
using Kind = Plan::Buffer::Kind;

static constexpr std::array<StringLiteral, 6> kindNames = {
    "argument", "result", "constant", "workspace", "prepared", "peer"};
static constexpr std::array<StringLiteral, 2> checkNames = {"mask", "indices"};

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
  if (tensor.format.empty()) {
    object["dtype"] = tensor.parts.front().dtype;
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
  return object;
}

static json::Value toJSON(const Plan::Check &check) {
  return json::Object{{"kind", checkNames[static_cast<size_t>(check.kind)]},
                      {"buffer", check.buffer},
                      {"columns", check.columns}};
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
  json::Object object{{"version", version},
                      {"name", name},
                      {"target", target},
                      {"arguments", arguments},
                      {"results", results},
                      {"buffers", buffers},
                      {"preparations", preparations},
                      {"launches", launches},
                      {"stagger_microseconds", staggerMicroseconds}};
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
static bool mapKind(json::ObjectMapper &mapper, ArrayRef<StringLiteral> names,
                    Enum &kind, json::Path path) {
  std::string name;
  if (!mapper.map("kind", name))
    return false;
  const auto *found = find(names, name);
  if (found == names.end())
    return reject(path.field("kind"), "unknown kind");
  kind = static_cast<Enum>(found - names.begin());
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
      !mapper.mapOptional("format", tensor.format))
    return false;
  if (!tensor.format.empty())
    return mapper.map("sparse", tensor.sparse) &&
           mapper.map("parts", tensor.parts);
  tensor.parts = {{.name = "data", .shape = tensor.shape}};
  return mapper.map("dtype", tensor.parts.front().dtype);
}

static bool fromJSON(const json::Value &json, Plan::Buffer &buffer,
                     json::Path path) {
  json::ObjectMapper mapper(json, path);
  if (!mapper || !mapKind(mapper, kindNames, buffer.kind, path))
    return false;
  if (buffer.kind == Kind::Argument || buffer.kind == Kind::Result)
    return mapIndex(mapper, "index", buffer.index) &&
           mapIndex(mapper, "part", buffer.part);
  if (buffer.kind == Kind::Peer)
    return mapIndex(mapper, "distance", buffer.index);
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

static bool fromJSON(const json::Value &json, Plan::Check &check,
                     json::Path path) {
  json::ObjectMapper mapper(json, path);
  return mapper && mapKind(mapper, checkNames, check.kind, path) &&
         mapIndex(mapper, "buffer", check.buffer) &&
         mapper.map("columns", check.columns);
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

/// A plan may also give its checks by argument, in the reports of its launches:
/// `masks` lists arguments, and `indices` pairs of an argument and its columns,
/// with 0 for dynamic ones. This makes checks of those.
static bool adoptReportedChecks(Plan &plan) {
  DenseMap<uint32_t, uint32_t> bufferOf;
  for (auto [i, buffer] : enumerate(plan.buffers))
    if (buffer.kind == Kind::Argument && buffer.part == 0)
      bufferOf[buffer.index] = i;
  std::set<std::tuple<Plan::Check::Kind, uint32_t, uint32_t>> seen;
  auto adopt = [&](Plan::Check::Kind kind, uint32_t argument, uint32_t given) {
    if (!bufferOf.contains(argument) || argument >= plan.arguments.size() ||
        plan.arguments[argument].shape.empty())
      return false;
    if (!seen.emplace(kind, argument, given).second)
      return true;
    using enum Size::Operator;
    const Size &rowBytes = plan.arguments[argument].shape.back();
    Size columns = given;
    if (kind == Plan::Check::Kind::Mask)
      columns = rowBytes;
    else if (given == 0) // The last nibble of a row may be spare.
      columns = {Max, {{Add, {{Mul, {rowBytes, 8}}, -4}}, 0}};
    plan.checks.push_back({kind, bufferOf[argument], columns});
    return true;
  };

  json::Path::Root root;
  for (Plan::Launch &launch :
       concat<Plan::Launch>(plan.preparations, plan.launches)) {
    std::vector<Index> masks;
    std::vector<std::vector<Index>> indices;
    auto take = [&](StringRef key, auto &list) {
      const json::Value *value = launch.report.get(key);
      return !value ||
             (fromJSON(*value, list, root) && launch.report.erase(key));
    };
    if (!take("masks", masks) || !take("indices", indices))
      return false;
    for (Index argument : masks)
      if (!adopt(Plan::Check::Kind::Mask, argument, 0))
        return false;
    for (ArrayRef<Index> pair : indices)
      if (pair.size() != 2 ||
          !adopt(Plan::Check::Kind::Indices, pair[0], pair[1]))
        return false;
  }
  return true;
}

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
  int64_t stored = 0;
  if (!mapper || !mapper.map("version", stored))
    return malformed(root.getError());
  if (stored != version)
    return createStringError("the plan has version " + Twine(stored) +
                             ", but this rocq reads version " + Twine(version));
  Plan plan;
  if (!mapper.map("name", plan.name) || !mapper.map("target", plan.target) ||
      !mapper.map("arguments", plan.arguments) ||
      !mapper.map("results", plan.results) ||
      !mapper.map("buffers", plan.buffers) ||
      !mapper.mapOptional("checks", plan.checks) ||
      !mapper.map("preparations", plan.preparations) ||
      !mapper.map("launches", plan.launches) ||
      !mapper.mapOptional("stagger_microseconds", plan.staggerMicroseconds))
    return malformed(root.getError());
  if (!adoptReportedChecks(plan))
    return malformed(createStringError(
        "the masks or indices of a report do not name arguments"));
  if (Error error = plan.verify())
    return std::move(error);
  return plan;
}
