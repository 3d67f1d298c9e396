//===- Files.cpp - The files of a command-line program --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Files.h"

#include "rocq/Guards/Limits.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"
#include "llvm/Support/WithColor.h"

#include <csignal>
#include <filesystem>
#include <fstream>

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

static bool isSameFile(StringRef path, StringRef other) {
  return sys::fs::is_regular_file(path) && sys::fs::equivalent(path, other);
}

std::string rocq::resolve(StringRef path) {
  if (path == "-" || isSameFile(path, "/dev/stdout"))
    return "-";
  std::error_code error;
  std::filesystem::path resolved = std::filesystem::weakly_canonical(
      std::filesystem::absolute(path.str(), error), error);
  return error ? path.str() : resolved.string();
}

/// By the contents, since a link or a download may have any name.
static bool holdsTensors(StringRef path) {
  std::string head(9, ' ');
  std::ifstream(path.str(), std::ios::binary).read(head.data(), 9);
  // Safetensors start with the size of their header, and then its JSON.
  return head.starts_with("\x93NUMPY") || head.starts_with("GGUF") ||
         head.ends_with(std::string_view("\0\0\0\0{", 5));
}

Error rocq::checkOutput(StringRef path, StringRef input) {
  auto refuse = [&](StringRef victim) {
    return createStringError("writing " + path + " would replace " + victim);
  };
  if (path == "-" || !sys::fs::is_regular_file(path))
    return Error::success();
  if (isSameFile(path, input == "-" ? "/dev/stdin" : input))
    return refuse("the input");
  if (holdsTensors(path))
    return refuse("a file of tensors");
  if (path.ends_with(".index.json") || resolve(path).ends_with(".index.json"))
    return refuse("the index of a checkpoint");
  return Error::success();
}

Error rocq::writeAll(ArrayRef<Output> outputs) {
  // A write past a limit on file size then fails like any other.
  std::signal(SIGXFSZ, SIG_IGN);

  SmallVector<std::pair<sys::fs::TempFile, std::string>> drafts;
  auto draft = [&](const Output &output) -> Error {
    std::error_code error;
    std::string path = resolve(output.path);
    if (path == "-" || (sys::fs::exists(output.path) &&
                        !sys::fs::is_regular_file(output.path))) {
      raw_fd_ostream stream(path == "-" ? path : output.path, error);
      return errorCodeToError(error ? error : write(stream, output.contents));
    }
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
