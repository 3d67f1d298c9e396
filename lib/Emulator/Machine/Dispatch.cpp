//===- Dispatch.cpp - One launch of a kernel ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/Dispatch.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

static constexpr uint32_t maxWorkItems = 1024;
static constexpr uint32_t maxScratchBytes = 256 << 10;
/// As on a GPU, workgroups with much scratch memory run fewer at a time.
static constexpr uint64_t maxResidentScratchBytes = 1 << 30;
static constexpr uint64_t maxResident = 8192;
/// A wave numbers its memory operations in 32 bits.
static constexpr uint64_t maxSteps = 4'000'000'000;
/// What HIP grants each lane of a kernel that recurses.
static constexpr uint32_t dynamicStackBytes = 1024;

static std::string toString(Dim3 size) {
  return formatv("({0}, {1}, {2})", size[0], size[1], size[2]);
}

Error Dispatch::checkShape() const {
  const KernelInfo &info = program.info;
  auto refuse = [&](const Twine &reason) {
    return createStringError(
        std::errc::invalid_argument, "%s",
        ("kernel '" + info.name + "': " + reason).str().c_str());
  };
  const Dim3 &block = launch.block, &grid = launch.grid;
  uint32_t limit = std::min(info.maxWorkgroupSize, maxWorkItems);
  if (is_contained(block, 0) || *max_element(block) > limit ||
      workItems() > limit)
    return refuse("a block must have 1 to " + Twine(limit) +
                  " work-items, but is " + toString(block));
  if (info.requiredWorkgroupSize && *info.requiredWorkgroupSize != block)
    return refuse("the block must be " + toString(*info.requiredWorkgroupSize) +
                  ", but is " + toString(block));
  for (unsigned axis = 0; axis < 3; ++axis)
    if (uint64_t(grid[axis]) * block[axis] > UINT32_MAX ||
        (axis > 0 && grid[axis] > UINT16_MAX + 1))
      return refuse("the grid " + toString(grid) +
                    " is too large: the limits are 2^32 - 1 work-items along "
                    "an axis, and 65536 workgroups along y and z");
  for (Dim3 id : options.workgroups)
    if (id[0] >= grid[0] || id[1] >= grid[1] || id[2] >= grid[2])
      return refuse("workgroup " + toString(id) + " is outside the grid " +
                    toString(grid));
  uint64_t lds = uint64_t(program.descriptor.group_segment_fixed_size) +
                 launch.dynamicLdsBytes;
  if (lds > chip.ldsBytes)
    return refuse("the launch needs " + Twine(lds) + " bytes of LDS, but " +
                  chip.name + " has " + Twine(chip.ldsBytes));
  if (program.descriptor.private_segment_fixed_size > maxScratchBytes)
    return refuse("it needs more than " + Twine(maxScratchBytes) +
                  " bytes of scratch memory for each lane");
  for (FindingKind kind : options.ignored)
    if (Error error = parseIgnorableKind(nameOf(kind)).takeError())
      return error;
  uint64_t needed = 0;
  for (const KernelArgument &argument : info.arguments) {
    uint64_t end = uint64_t(argument.offset) + argument.size;
    if (!argument.isHidden())
      needed = std::max(needed, end);
  }
  if (launch.arguments.size() < needed ||
      launch.arguments.size() > alignTo(info.argumentBytes, 16))
    return refuse("its arguments take " + Twine(needed) + " bytes, but " +
                  Twine(launch.arguments.size()) + " were given");
  return Error::success();
}

void Dispatch::fillArguments() {
  const Dim3 &block = launch.block, &grid = launch.grid;
  uint16_t dimensions = grid[2] * block[2] > 1   ? 3
                        : grid[1] * block[1] > 1 ? 2
                                                 : 1;
  arguments = launch.arguments;
  // The compiler may widen a load of the last argument.
  arguments.resize(alignTo(program.info.argumentBytes, 64) + 64);
  for (const KernelArgument &argument : program.info.arguments) {
    if (!argument.isHidden())
      continue;
    uint64_t value =
        StringSwitch<uint64_t>(argument.kind)
            .Case("hidden_block_count_x", grid[0])
            .Case("hidden_block_count_y", grid[1])
            .Case("hidden_block_count_z", grid[2])
            .Case("hidden_group_size_x", block[0])
            .Case("hidden_group_size_y", block[1])
            .Case("hidden_group_size_z", block[2])
            .Case("hidden_grid_dims", dimensions)
            .Case("hidden_dynamic_lds_size", launch.dynamicLdsBytes)
            .Default(0);
    std::memcpy(&arguments[argument.offset], &value,
                std::min(argument.size, 8u));
  }
  packet = {.dimensions = dimensions,
            .scratchBytes = scratchBytes,
            .ldsBytes = ldsBytes,
            .descriptor = imageBase + program.info.descriptorAddress,
            .arguments = argumentBase};
  for (unsigned axis = 0; axis < 3; ++axis) {
    packet.block[axis] = block[axis];
    packet.workItems[axis] = grid[axis] * block[axis];
  }
}

Error Dispatch::mapMemory(const Memory &given) {
  memory = given;
  std::vector<Region> added = launch.module.image().memory.regions();
  added.push_back({"dispatch packet", reinterpret_cast<std::byte *>(&packet),
                   sizeof(packet), packetBase, false});
  added.push_back({"kernel arguments",
                   reinterpret_cast<std::byte *>(arguments.data()),
                   arguments.size(), argumentBase, false});
  for (Region &region : added)
    if (Error error = memory.mapAt(region.address, std::move(region.name),
                                   region.data, region.size, region.writable))
      return error;
  for (const Region &region : memory.regions()) {
    footprints.emplace_back(region);
    footprints.emplace_back(region);
  }
  return Error::success();
}

Expected<std::unique_ptr<Dispatch>> Dispatch::create(const Launch &launch,
                                                     const Memory &memory,
                                                     const Options &options) {
  Expected<const Program &> program =
      launch.module.image().program(launch.kernel);
  if (!program)
    return program.takeError();
  std::unique_ptr<Dispatch> dispatch(new Dispatch(launch, *program, options));
  if (Error error = dispatch->checkShape())
    return error;
  const auto &descriptor = program->descriptor;
  dispatch->waves = divideCeil(dispatch->workItems(), program->lanes);
  dispatch->ldsBytes =
      descriptor.group_segment_fixed_size + launch.dynamicLdsBytes;
  dispatch->scratchBytes =
      descriptor.private_segment_fixed_size +
      (program->info.usesDynamicStack ? dynamicStackBytes : 0);
  dispatch->fillArguments();
  if (Error error = dispatch->mapMemory(memory))
    return error;
  return dispatch;
}

uint64_t Dispatch::size() const {
  if (!options.workgroups.empty())
    return options.workgroups.size();
  return uint64_t(launch.grid[0]) * launch.grid[1] * launch.grid[2];
}

Dim3 Dispatch::workgroup(uint64_t index) const {
  if (!options.workgroups.empty())
    return options.workgroups[index];
  const Dim3 &grid = launch.grid;
  return {uint32_t(index % grid[0]), uint32_t(index / grid[0] % grid[1]),
          uint32_t(index / grid[0] / grid[1])};
}

std::string Dispatch::describe(Dim3 workgroup) const {
  std::string text =
      "kernel '" + program.info.name + "', workgroup " + toString(workgroup);
  return rank ? formatv("rank {0}, {1}", *rank, text).str() : text;
}

uint64_t Dispatch::stepLimit() const {
  return std::min(options.stepLimit, maxSteps);
}

unsigned Dispatch::limitResident(unsigned wanted) const {
  uint64_t scratch = uint64_t(scratchBytes) * workItems();
  uint64_t room = maxResidentScratchBytes / std::max<uint64_t>(scratch, 1);
  return std::clamp<uint64_t>(wanted, 1, std::min(room, maxResident));
}

Tally Dispatch::emptyTally() const {
  return {std::vector<uint64_t>(program.instructions.size()),
          std::vector<RegionTraffic>(memory.regions().size())};
}

Counters Dispatch::count(const Tally &tally) const {
  static constexpr const char *unitNames[] = {
      "matrix",       "valu", "salu",    "lds", "load",
      "other_memory", "wait", "barrier", "nop"};
  Counters counters{.workgroups = tally.workgroups,
                    .waves = tally.workgroups * waves,
                    .ldsReadConflicts = tally.ldsReadConflicts,
                    .ldsWriteConflicts = tally.ldsWriteConflicts};
  for (const char *name : unitNames)
    counters.instructions[name] = 0;
  for (auto [instruction, count] : zip(program.instructions, tally.executed)) {
    if (!count)
      continue;
    counters.instructions[unitNames[unsigned(instruction.unit)]] += count;
    counters.opcodes[instruction.mnemonic().str()] += count;
    counters.matrixCycles += count * instruction.matrixCycles;
  }
  for (auto [region, traffic] : zip(memory.regions(), tally.traffic)) {
    if (isInternal(region) || traffic.read.bytes + traffic.written.bytes == 0)
      continue;
    counters.regions[region.name].read += traffic.read;
    counters.regions[region.name].written += traffic.written;
  }
  return counters;
}

} // namespace rocq::emulator
