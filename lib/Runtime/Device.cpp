//===- Device.cpp - Finds a device by name --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/HipDevice.h"
#include "Runtime/Signature.h"
#include "rocq/Runtime/EmulatorDevice.h"

#include "llvm/Support/Process.h"

using namespace llvm;
using namespace rocq::runtime;

static Expected<std::shared_ptr<Device>> findGpuOrEmulator(StringRef chip) {
  // A machine without ROCm, or without its driver, has no GPU.
  int count = expectedToOptional(countHipDevices()).value_or(0);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    Expected<std::shared_ptr<Device>> device = openHipDevice(ordinal);
    if (!device || chip.empty() || (*device)->chip() == chip)
      return device;
  }
  return EmulatorDevice::create();
}

Expected<std::shared_ptr<Device>> rocq::runtime::openDevice(StringRef name,
                                                            StringRef chip) {
  std::string preferred = sys::Process::GetEnv("ROCQ_DEVICE").value_or("");
  bool isFromEnvironment = name == "auto" && !preferred.empty();
  if (isFromEnvironment)
    name = preferred;
  if (name == "auto")
    return findGpuOrEmulator(chip);
  if (name == "emulator")
    return EmulatorDevice::create();
  uint16_t ordinal = 0;
  StringRef rest = name;
  if (name == "hip" ||
      (rest.consume_front("hip:") && !rest.getAsInteger(10, ordinal)))
    return openHipDevice(ordinal);
  return fail("unknown device '{0}'{1}; expected auto, emulator or hip:N", name,
              isFromEnvironment ? " in ROCQ_DEVICE" : "");
}
