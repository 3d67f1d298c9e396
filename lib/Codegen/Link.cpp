//===- Link.cpp - lld, in this process ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Backend.h"

#include "lld/Common/Driver.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

/// Each link calls cl::ResetAllOptionOccurrences, which would wipe the host
/// program's options and race with threads that are reading LLVM's. The build
/// points that call here, with the linker's --wrap.
extern "C" void __wrap__ZN4llvm2cl25ResetAllOptionOccurrencesEv() {}

using namespace llvm;

static Error runLld(const char *input, const char *output) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  std::string log;
  raw_string_ostream stream(log);
  lld::Result result =
      lld::lldMain({"ld.lld", "-shared", "--no-undefined", "--threads=1", input,
                    "-o", output},
                   stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0)
    return createStringError("lld failed: " + StringRef(log).trim());
  return Error::success();
}

/// lld reads and writes files only.
Expected<std::string> rocq::linkObject(StringRef object) {
  SmallString<128> input, output;
  int descriptor = -1;
  std::error_code error =
      sys::fs::createTemporaryFile("rocq", "o", descriptor, input);
  FileRemover inputRemover(input, !error);
  if (!error) {
    raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
    stream << object;
    stream.close();
    error = stream.error();
    stream.clear_error();
  }
  if (!error)
    error = sys::fs::createTemporaryFile("rocq", "hsaco", output);
  if (error)
    return createStringError("cannot write to the temporary folder: " +
                             error.message());
  FileRemover outputRemover(output);

  if (Error failure = runLld(input.c_str(), output.c_str()))
    return failure;
  ErrorOr<std::unique_ptr<MemoryBuffer>> linked = MemoryBuffer::getFile(output);
  if (!linked)
    return createFileError(output, linked.getError());
  return (*linked)->getBuffer().str();
}
