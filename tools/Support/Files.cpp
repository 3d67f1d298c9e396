//===- Files.cpp - The files of a command-line program --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Files.h"

#include "rocq/Pipelines/Compile.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"
#include "llvm/Support/WithColor.h"

#include <csignal>
#include <filesystem>

using namespace llvm;
using namespace rocq;

Expected<std::unique_ptr<MemoryBuffer>> rocq::readSource(StringRef path) {
  if (path != "-" && sys::fs::is_regular_file(path)) {
    auto mapped = MemoryBuffer::getFile(path, /*IsText=*/false,
                                        /*RequiresNullTerminator=*/false);
    if (!mapped)
      return createFileError(path, mapped.getError());
    return std::move(*mapped);
  }
  Expected<sys::fs::file_t> file = path == "-"
                                       ? sys::fs::getStdinHandle()
                                       : sys::fs::openNativeFileForRead(path);
  if (!file)
    return createFileError(path, file.takeError());
  SmallVector<char, 0> bytes;
  for (size_t count = 1; count > 0 && bytes.size() <= maxSourceBytes;) {
    char chunk[1 << 16];
    if (Error error = sys::fs::readNativeFile(*file, chunk).moveInto(count))
      return createFileError(path, std::move(error));
    bytes.append(chunk, chunk + count);
  }
  return std::make_unique<SmallVectorMemoryBuffer>(
      std::move(bytes), path == "-" ? "<stdin>" : path,
      /*RequiresNullTerminator=*/false);
}

/// Takes the stream's error, which would otherwise end the program.
static std::error_code write(raw_fd_ostream &stream, StringRef contents) {
  stream << contents;
  stream.flush();
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

std::string rocq::resolve(StringRef path) {
  std::error_code error;
  std::filesystem::path resolved = std::filesystem::weakly_canonical(
      std::filesystem::absolute(path.str(), error), error);
  return error ? path.str() : resolved.string();
}

Error rocq::writeAll(ArrayRef<Output> outputs) {
  // A write past a limit on file size then fails like any other.
  std::signal(SIGXFSZ, SIG_IGN);

  SmallVector<std::pair<sys::fs::TempFile, std::string>> drafts;
  auto draft = [&](const Output &output) -> Error {
    std::error_code error;
    if (output.path == "-" || (sys::fs::exists(output.path) &&
                               !sys::fs::is_regular_file(output.path))) {
      raw_fd_ostream stream(output.path, error);
      return errorCodeToError(error ? error : write(stream, output.contents));
    }
    std::string path = resolve(output.path);
    Expected<sys::fs::TempFile> temporary =
        sys::fs::TempFile::create(path + ".%%%%%%");
    if (!temporary)
      return temporary.takeError();
    raw_fd_ostream stream(temporary->FD, /*shouldClose=*/false);
    if (ErrorOr<sys::fs::perms> earlier = sys::fs::getPermissions(path))
      error = sys::fs::setPermissions(temporary->FD, *earlier);
    drafts.emplace_back(std::move(*temporary), path);
    return errorCodeToError(error ? error : write(stream, output.contents));
  };

  Error result = Error::success();
  for (const Output &output : outputs)
    if (!result)
      if (Error error = draft(output))
        result = createFileError(output.path, std::move(error));
  for (auto &[temporary, path] : drafts) {
    if (result)
      consumeError(temporary.discard());
    else if (Error error = temporary.keep(path))
      result = createFileError(path, std::move(error));
  }
  return result;
}

int rocq::fail(StringRef program, Error error) {
  WithColor::error(errs(), program) << toString(std::move(error)) << "\n";
  return 1;
}
