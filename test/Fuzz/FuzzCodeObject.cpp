//===- FuzzCodeObject.cpp - Any bytes as an HSACO -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../HostCall.h"
#include "rocq/Runtime/EmulatorDevice.h"

#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/Endian.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

/// Keeps a damaged size from taking all memory, which is no fault.
static constexpr int64_t maxBytes = 1 << 20;
static constexpr int64_t extent = 3;
static constexpr uint64_t stepLimit = 1000;

/// The ELF header has a byte of padding, in which these choose how to launch.
enum Choice : uint8_t {
  NoChecks = 1,
  TwoRanks = 2,
  PartialWave = 4,
  TwoWorkgroups = 8
};

/// Runs the first workgroup of each launch of the plan.
static Error runPlan(const CodeObject &object,
                     const emulator::Options &options) {
  std::shared_ptr<EmulatorDevice> device = EmulatorDevice::create();
  device->configure({.emulator = options,
                     .poison = false,
                     .chooseWorkgroups = [](StringRef, Dim3) {
                       return std::optional(std::vector<Dim3>(1));
                     }});
  std::unique_ptr<Program> program;
  if (Error error = Program::load(device, object).moveInto(program))
    return error;

  const Plan &plan = program->plan();
  std::vector<int64_t> symbols(Size::maxSymbols, extent);
  for (const Plan::Buffer &buffer : plan.buffers)
    if (buffer.zeroed && buffer.bytes.evaluate(symbols) > maxBytes)
      return Error::success();
  HostCall call(plan, extent, maxBytes);
  if (Error error = call.issue(*program))
    return error;
  return program->wait();
}

/// Gives each pointer of the kernel a small buffer, and each value a 3.
static Error runKernel(const CodeObject &object, const KernelInfo &kernel,
                       const emulator::Options &options, uint8_t choices) {
  Expected<emulator::Module> module = emulator::Module::load(object);
  if (!module)
    return module.takeError();
  emulator::Launch launch{*module, kernel.name};
  launch.grid[0] = choices & TwoWorkgroups ? 2 : 1;
  launch.block = kernel.requiredWorkgroupSize.value_or(
      choices & PartialWave ? Dim3{7, 5, 2} : Dim3{128, 1, 1});
  launch.arguments.resize(kernel.argumentBytes);
  emulator::Memory memory;
  std::deque<std::array<uint64_t, 512>> buffers;
  for (const KernelArgument &argument :
       ArrayRef(kernel.arguments).take_front(8)) {
    uint64_t value = 3;
    if (argument.isPointer())
      value = cantFail(
          memory.map("buffer", &buffers.emplace_back(), sizeof(buffers[0])));
    std::copy_n(reinterpret_cast<uint8_t *>(&value),
                std::min(argument.size, 8u),
                launch.arguments.begin() + argument.offset);
  }
  if (choices & TwoRanks)
    return emulator::launchRanks({{launch}, {launch, launch}}, memory, options)
        .takeError();
  return emulator::launch(launch, memory, options).takeError();
}

static Error run(StringRef bytes) {
  Expected<CodeObject> object = CodeObject::read(bytes);
  if (!object)
    return object.takeError();
  uint8_t choices = bytes[ELF::EI_PAD];
  emulator::Options options{
      .checks = !(choices & NoChecks), .stepLimit = stepLimit, .threads = 1};
  if (object->section(Plan::sectionName))
    return runPlan(*object, options);
  if (object->kernels().empty())
    return Error::success();
  return runKernel(*object, object->kernels().front(), options, choices);
}

/// Where the section `name` lies in `file`; nowhere if that is too damaged.
static MutableArrayRef<char> findSection(MutableArrayRef<char> file,
                                         StringRef name) {
  std::optional<CodeObject> object =
      expectedToOptional(CodeObject::read({file.data(), file.size()}));
  std::optional<StringRef> section =
      object ? object->section(name) : std::nullopt;
  if (!section)
    return {};
  return file.slice(section->data() - object->bytes().data(), section->size());
}

/// The seeds of single instructions have them in these words of their code.
static constexpr size_t firstTestedWord = 4, testedWords = 10;

/// Flips a bit, or fills an operand's field, in some word of `code`.
static void mutateInstruction(MutableArrayRef<char> code,
                              std::mt19937 &random) {
  size_t reach = random() % 4 == 0 ? code.size() / 4
                 : random() % 2    ? 3
                                   : testedWords;
  char *place =
      &code[(firstTestedWord + random() % reach) % (code.size() / 4) * 4];
  uint32_t word = support::endian::read32le(place);
  if (random() % 2) {
    word ^= 1u << random() % 32;
  } else {
    static constexpr unsigned fields[] = {0, 8, 9, 16, 17, 18, 24};
    // The registers that the seeds set, special ones, constants and escapes.
    static constexpr uint32_t ranges[] = {0,   100, 120, 128, 192,
                                          232, 240, 248, 256, 504};
    uint32_t operand = ranges[random() % std::size(ranges)] + random() % 8;
    if (random() % 4 == 0)
      operand = random();
    unsigned shift = fields[random() % std::size(fields)];
    word ^= (word ^ operand << shift) & (random() % 2 ? 0xFFu : 0x1FFu)
                                            << shift;
  }
  support::endian::write32le(place, word);
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

/// Much of the time would go to fresh pages.
const char *__asan_default_options() { return "quarantine_size_mb=16"; }

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  consumeError(run({data, size}));
  return 0;
}

/// Most changes to an ELF file only break its headers, so most of these stay
/// within the code, the kernel descriptors or the metadata.
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t maxSize,
                               unsigned seed) {
  std::mt19937 random(seed);
  unsigned choice = random() % 16;
  StringRef name = choice < 11 ? ".text" : choice < 13 ? ".rodata" : ".note";
  MutableArrayRef<char> section = findSection({data, size}, name);
  if (choice >= 14 || section.size() < 4)
    return LLVMFuzzerMutate(data, size, choice == 14 ? size : maxSize);
  if (random() % 8 == 0)
    data[ELF::EI_PAD] = random();
  if (choice < 10)
    mutateInstruction(section, random);
  else
    LLVMFuzzerMutate(section.data(), section.size(), section.size());
  return size;
}

/// Puts the tested instruction of `other` among those of `data`.
size_t LLVMFuzzerCustomCrossOver(char *data, size_t size, char *other,
                                 size_t otherSize, char *result, size_t maxSize,
                                 unsigned seed) {
  size = std::min(size, maxSize);
  std::copy_n(data, size, result);
  MutableArrayRef<char> to = findSection({result, size}, ".text");
  ArrayRef<char> from = findSection({other, otherSize}, ".text");
  size_t words = 1 + seed % 3, at = firstTestedWord + seed / 3 % testedWords;
  if (std::min(from.size(), to.size()) < 4 * (at + words))
    return 0;
  std::copy_n(&from[4 * firstTestedWord], 4 * words, &to[4 * at]);
  return size;
}
}
// NOLINTEND(readability-identifier-naming)
