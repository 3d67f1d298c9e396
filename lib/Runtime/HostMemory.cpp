//===- HostMemory.cpp - Memory for the emulator ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/HostMemory.h"
#include "rocq/Runtime/EmulatorDevice.h"

#include "llvm/Support/FormatVariadic.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace llvm;
using namespace rocq::runtime;

namespace {

struct Unmap {
  size_t length;
  /// Stays open, since it is how other processes find the memory.
  int file = -1;

  void operator()(void *data) const {
    munmap(data, length);
    if (file >= 0)
      close(file);
  }
};

} // namespace

static Expected<Handle> mapZeros(uint64_t bytes, int flags) {
  size_t length = std::max<uint64_t>(bytes, 1);
  void *data = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (data == MAP_FAILED)
    return createStringError("out of memory: cannot allocate " + Twine(bytes) +
                             " bytes on the host");
  return Handle(data, Unmap{length});
}

Expected<Handle> rocq::runtime::allocateOnHost(uint64_t bytes) {
  return mapZeros(bytes, 0);
}

Expected<Handle> rocq::runtime::allocateLazily(uint64_t bytes) {
  return mapZeros(bytes, MAP_NORESERVE);
}

/// Closes `file`, and reports the failure of the last system call.
static Error abandon(int file, const Twine &action) {
  std::string cause = errnoAsErrorCode().message();
  if (file >= 0)
    close(file);
  return createStringError("cannot " + action + ": " + cause);
}

static Expected<Handle> mapWhole(int file) {
  auto length = static_cast<size_t>(lseek(file, 0, SEEK_END));
  void *data =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (data == MAP_FAILED)
    return abandon(file, "map shared memory");
  return Handle(data, Unmap{length, file});
}

Expected<Handle> rocq::runtime::allocateSharedOnHost(uint64_t bytes) {
  int file = memfd_create("rocq", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, static_cast<off_t>(bytes)) != 0)
    return abandon(file, "allocate " + Twine(bytes) + " shared bytes");
  return mapWhole(file);
}

/// A name is the numbers of the process and of its file descriptor.
using Numbers = std::array<int32_t, sizeof(SharedName) / sizeof(int32_t)>;

SharedName rocq::runtime::nameSharedOnHost(const Handle &memory) {
  return llvm::bit_cast<SharedName>(
      Numbers{getpid(), std::get_deleter<Unmap>(memory)->file});
}

Expected<Handle> rocq::runtime::openSharedOnHost(const SharedName &name) {
  auto numbers = llvm::bit_cast<Numbers>(name);
  std::string path = formatv("/proc/{0}/fd/{1}", numbers[0], numbers[1]);
  // On another machine, the same numbers may stand for any file.
  std::array<char, 32> target = {};
  if (readlink(path.c_str(), target.data(), target.size() - 1) < 0 ||
      !StringRef(target.data()).starts_with("/memfd:rocq "))
    return createStringError("cannot find the memory of process %d; the "
                             "ranks of a group must be on one machine",
                             numbers[0]);
  int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0)
    return abandon(file, "open " + path);
  return mapWhole(file);
}
