//===- Device.cpp - Finds a device by name --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/HipDevice.h"
#include "Runtime/Signature.h"
#include "rocq/Runtime/EmulatorDevice.h"
#include "rocq/Target/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"

#include <mutex>

using namespace llvm;
using namespace rocq::runtime;
namespace hip = rocq::hip;
using Devices = std::vector<std::shared_ptr<Device>>;

Expected<bool> Device::isCapturing(Stream stream) {
  Expected<Sequence> sequence = findSequence(stream);
  if (!sequence)
    return sequence.takeError();
  return sequence->capture.has_value();
}

static Devices emulate(unsigned ranks) {
  Devices devices;
  while (devices.size() < ranks)
    devices.push_back(EmulatorDevice::create());
  return devices;
}

static Devices fallBack(unsigned ranks, const Twine &reason) {
  static std::once_flag said;
  std::call_once(said, [&] {
    errs() << "rocq: " << reason
           << ", so kernels run on the emulator, on the CPU\n";
  });
  return emulate(ranks);
}

static Error refuseToFallBack(const Twine &cause) {
  return createStringError(cause + ". To run on the CPU, choose the device "
                                   "'emulator' or set ROCQ_DEVICE=emulator");
}

/// All of the machine's AMD GPUs. Fails if it has any that HIP cannot reach.
static Expected<Devices> findGpus(ArrayRef<std::string> libraries) {
  // The driver makes this file once it has found a GPU.
  bool hasGpu = sys::fs::exists("/dev/kfd");
  Expected<hip::Library> hip = hip::Library::load(libraries);
  if (!hip) {
    if (hasGpu || !hip.errorIsA<hip::NotInstalled>())
      return hip.takeError();
    consumeError(hip.takeError());
    return Devices();
  }
  Expected<int> count = hip->countDevices();
  if (!count)
    return count.takeError();
  if (*count == 0 && hasGpu)
    return createStringError(
        "this machine has an AMD GPU, but HIP finds none; check "
        "HIP_VISIBLE_DEVICES, and that this user may open /dev/kfd");
  Devices gpus(*count);
  for (auto [ordinal, gpu] : enumerate(gpus))
    if (Error error =
            openHipDevice(*hip, static_cast<int>(ordinal)).moveInto(gpu))
      return std::move(error);
  return gpus;
}

static Expected<Devices> chooseDevices(StringRef chip, unsigned ranks,
                                       ArrayRef<std::string> libraries) {
  Expected<Devices> gpus = findGpus(libraries);
  if (!gpus)
    return refuseToFallBack(toString(gpus.takeError()));
  if (gpus->empty())
    return fallBack(ranks, "this machine has no AMD GPU");

  Devices suited;
  SmallVector<std::string> others;
  for (const std::shared_ptr<Device> &gpu : *gpus) {
    if (chip.empty() ? !errorToBool(rocq::findTarget(gpu->chip()).takeError())
                     : gpu->chip() == chip)
      suited.push_back(gpu);
    else
      others.push_back(gpu->name() + " is a " + gpu->chip());
  }
  if (suited.empty())
    return refuseToFallBack(
        (chip.empty() ? "rocq compiles for no GPU of this machine: "
                      : "the program is for " + chip.str() + ", but ") +
        join(others, " and "));
  if (suited.size() < ranks)
    return fallBack(ranks, formatv("{0} ranks need a GPU each, and this "
                                   "machine has {1} of their chip",
                                   ranks, suited.size()));
  suited.resize(ranks);
  return suited;
}

Expected<Devices> rocq::runtime::openDevices(StringRef name, StringRef chip,
                                             unsigned ranks,
                                             ArrayRef<std::string> libraries) {
  std::string preferred = sys::Process::GetEnv("ROCQ_DEVICE").value_or("");
  bool isFromEnvironment = name == "auto" && !preferred.empty();
  if (isFromEnvironment)
    name = preferred;
  if (name == "auto")
    return chooseDevices(chip, ranks, libraries);
  if (name == "emulator")
    return emulate(ranks);
  uint16_t first = 0;
  StringRef rest = name;
  if (name != "hip" &&
      (!rest.consume_front("hip:") || rest.getAsInteger(10, first)))
    return fail("unknown device '{0}'{1}; expected auto, emulator or hip:N",
                name, isFromEnvironment ? " in ROCQ_DEVICE" : "");

  Expected<hip::Library> hip = hip::Library::load(libraries);
  if (!hip)
    return hip.takeError();
  Devices gpus(ranks);
  for (auto [rank, gpu] : enumerate(gpus))
    if (Error error =
            openHipDevice(*hip, first + static_cast<int>(rank)).moveInto(gpu))
      return std::move(error);
  return gpus;
}

Expected<std::shared_ptr<Device>>
rocq::runtime::openDevice(StringRef name, StringRef chip,
                          ArrayRef<std::string> libraries) {
  Expected<Devices> devices = openDevices(name, chip, /*ranks=*/1, libraries);
  if (!devices)
    return devices.takeError();
  return devices->front();
}
