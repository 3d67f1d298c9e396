//===- FuzzPlan.cpp - Any text as a plan ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each input replaces the plan of a stored HSACO. If that loads, it is called
// on a device that runs nothing, but holds each launch to the memory that it
// was given.
//
//===----------------------------------------------------------------------===//

#include "rocq/Runtime/Program.h"

#include "llvm/Object/ELF.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>
#include <random>

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

static void require(bool holds, const char *claim) {
  if (!holds)
    report_fatal_error(Twine("it is not true that ") + claim);
}

namespace {

class AuditingDevice : public Device {
public:
  std::string name() const override { return "audit"; }
  std::string chip() const override { return ""; }
  bool usesHostMemory() const override { return true; }

  Expected<Handle> loadModule(const CodeObject &) override { return token(); }
  Expected<Kernel> findKernel(const Handle &, const std::string &) override {
    return nullptr;
  }
  Expected<Handle> createStream() override { return token(); }
  Expected<Handle> createEvent() override { return token(); }

  Expected<Handle> allocate(uint64_t bytes) override {
    if (bytes > 1 << 16)
      return createStringError("out of memory");
    Handle memory = std::make_shared<char[]>(bytes);
    blocks[memory.get()] = {bytes};
    return memory;
  }
  Expected<Handle> allocateShared(uint64_t bytes) override {
    Handle memory = token();
    blocks[memory.get()] = {bytes};
    return memory;
  }
  Expected<SharedName> nameShared(const Handle &) override {
    return SharedName();
  }
  Expected<Handle> openShared(const SharedName &) override { return token(); }
  Error reach(const Device &) override { return Error::success(); }

  Error upload(Span, const void *, Stream) override { return Error::success(); }
  Error download(void *, Span, Stream) override { return Error::success(); }
  Error zero(Span span, Stream) override {
    touch(span, /*writes=*/true);
    return Error::success();
  }
  void discard(Span span, Stream) override { touch(span, /*writes=*/true); }
  Error launch(const KernelLaunch &launch, Stream) override {
    ++launches;
    for (const KernelLaunch::Pointer &pointer : launch.pointers)
      touch(pointer.span, pointer.written);
    require(!is_contained(launch.grid, 0U), "an empty grid is skipped");
    return Error::success();
  }
  Error record(Event event, Stream) override {
    *static_cast<bool *>(event) = true;
    return Error::success();
  }
  Error await(Event event, Stream) override {
    require(*static_cast<bool *>(event), "an awaited event was recorded");
    return Error::success();
  }
  Error synchronize(Stream) override { return Error::success(); }

  void protect(void *memory) { blocks[memory].isWritable = false; }

  unsigned launches = 0;

private:
  struct Block {
    uint64_t bytes = 0;
    bool isWritable = true;
  };

  static Handle token() { return std::make_shared<bool>(); }

  void touch(Span span, bool writes) {
    Block block = blocks[span.data];
    require(span.bytes <= block.bytes, "an access lies within its buffer");
    require(!writes || block.isWritable, "no argument is written");
  }

  std::map<void *, Block> blocks;
};

/// A call whose dynamic dimensions are all the same.
struct Call {
  Call(const Plan &plan, AuditingDevice &device, int64_t extent)
      : device(device), symbols(Size::maxSymbols, extent) {
    for (const Plan::Tensor &type : plan.arguments)
      for (Span part : arguments.emplace_back(make(type)).parts)
        if (part.data)
          device.protect(part.data);
    for (const Plan::Tensor &type : plan.results)
      results.push_back(make(type));
  }

  Tensor make(const Plan::Tensor &type) {
    Tensor tensor;
    for (const Size &size : type.shape)
      tensor.shape.push_back(size.evaluate(symbols).value_or(-1));
    for (const Plan::Part &part : type.parts) {
      uint64_t bytes = part.bytes().evaluate(symbols).value_or(0);
      owned.push_back(
          expectedToOptional(device.allocate(bytes)).value_or(nullptr));
      tensor.parts.push_back({owned.back().get(), bytes});
    }
    return tensor;
  }

  AuditingDevice &device;
  std::vector<int64_t> symbols;
  std::vector<Handle> owned;
  std::vector<Tensor> arguments, results;
};

} // namespace

/// Appends `plan` to the stored HSACO, and points the plan's section at it.
static CodeObject embed(StringRef plan) {
  static const std::unique_ptr<MemoryBuffer> stored =
      cantFail(errorOrToExpected(MemoryBuffer::getFile(ROCQ_KERNELS)));
  std::string bytes = (stored->getBuffer() + plan).str();
  auto file = cantFail(object::ELF64LEFile::create(bytes));
  for (const object::ELF64LE::Shdr &section : cantFail(file.sections())) {
    if (cantFail(file.getSectionName(section)) != Plan::sectionName)
      continue;
    auto &header = const_cast<object::ELF64LE::Shdr &>(section);
    header.sh_offset = stored->getBufferSize();
    header.sh_size = plan.size();
  }
  return cantFail(CodeObject::read(bytes));
}

static void call(const CodeObject &object, unsigned ranks) {
  auto device = std::make_shared<AuditingDevice>();
  std::vector<std::shared_ptr<Device>> devices(ranks, device);
  std::optional<std::unique_ptr<Program>> loaded = expectedToOptional(
      ranks == 1
          ? Program::load(device, object)
          : Program::load(cantFail(Group::create(devices, 1)).back(), object));
  if (!loaded)
    return;
  Program &program = **loaded;
  for (int64_t extent : {int64_t(3), int64_t(0), int64_t(100), INT64_MAX}) {
    Call call(program.plan(), *device, extent);
    device->launches = 0;
    std::optional<Weights> weights =
        expectedToOptional(program.prepare(call.arguments));
    require(weights || device->launches == 0, "a refusal launches nothing");
    device->launches = 0;
    if (errorToBool(program.run(call.arguments, call.results,
                                weights ? &*weights : nullptr)))
      require(device->launches == 0, "a refusal launches nothing");
  }
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::optional<Plan> plan = expectedToOptional(Plan::parse({data, size}));
  if (!plan)
    return 0;
  std::string text = plan->str();
  std::optional<Plan> again = expectedToOptional(Plan::parse(text));
  require(again && cantFail(json::parse(again->str())) ==
                       cantFail(json::parse(text)),
          "a plan reads back as it was written");
  require(!errorToBool(json::parse(plan->chromeTrace()).takeError()),
          "a trace is JSON");
  plan->graphviz();
  call(embed({data, size}), plan->ranks());
  return 0;
}

static void collect(json::Value &value, std::vector<json::Value *> &all) {
  all.push_back(&value);
  if (json::Array *array = value.getAsArray())
    for (json::Value &element : *array)
      collect(element, all);
  if (json::Object *object = value.getAsObject())
    for (auto &entry : *object)
      collect(entry.second, all);
}

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t most);

/// Few changes to bytes leave a plan, so half of the changes are to its values.
extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t most,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 2 || errorToBool(Plan::parse({data, size}).takeError()))
    return LLVMFuzzerMutate(data, size, most);
  json::Value plan = cantFail(json::parse({data, size}));
  std::vector<json::Value *> all;
  collect(plan, all);
  json::Value &chosen = *all[random() % all.size()];
  json::Value other = *all[random() % all.size()];
  json::Array *array = chosen.getAsArray();
  constexpr std::array<int64_t, 5> edges = {-1, INT32_MAX, UINT32_MAX,
                                            INT64_MAX, INT64_MIN};
  constexpr std::array<StringLiteral, 6> operators = {
      "add", "mul", "floordiv", "ceildiv", "mod", "max"};
  switch (random() % 5) {
  case 0:
    chosen = random() % 2 ? edges[random() % edges.size()]
                          : static_cast<int64_t>(random() % 9);
    break;
  case 1:
    chosen = json::Array{operators[random() % operators.size()], chosen, other};
    break;
  case 2:
    if (array && !array->empty())
      array->push_back(json::Value((*array)[random() % array->size()]));
    break;
  case 3:
    if (array && !array->empty())
      array->erase(array->begin() +
                   static_cast<ptrdiff_t>(random() % array->size()));
    break;
  default:
    chosen = other;
  }
  std::string text = formatv("{0}", plan);
  return text.size() > most ? size : text.copy(data, most);
}
// NOLINTEND(readability-identifier-naming)
