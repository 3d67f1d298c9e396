//===- HipLibrary.cpp - Finds and calls libamdhip64 -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/HipLibrary.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <dlfcn.h>
#include <link.h>

using namespace llvm;
using namespace rocq::hip;

/// The copies of HIP in this process, whatever their folder and version.
static std::vector<std::string> findLoadedCopies() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info *object, size_t, void *found) {
        if (sys::path::filename(object->dlpi_name).starts_with("libamdhip64"))
          static_cast<std::vector<std::string> *>(found)->emplace_back(
              object->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

static Error cannotLoad(const Twine &cause) {
  return createStringError("cannot load HIP (" + cause + ")");
}

static Expected<void *> openLibrary(ArrayRef<std::string> preferred) {
  constexpr int mode = RTLD_NOW | RTLD_LOCAL;
  if (std::string path = sys::Process::GetEnv("ROCQ_HIP_LIBRARY").value_or("");
      !path.empty()) {
    if (void *library = dlopen(path.c_str(), mode))
      return library;
    return cannotLoad(Twine("from ROCQ_HIP_LIBRARY: ") + dlerror());
  }

  // A copy that is loaded already comes first: the caller's streams are its.
  std::vector<std::string> paths = findLoadedCopies();
  append_range(paths, preferred);
  std::string rocm = sys::Process::GetEnv("ROCM_PATH").value_or("/opt/rocm");
  for (const std::string &folder : {std::string(), rocm + "/lib/"})
    for (const char *version : {".7", ".6", ""})
      paths.push_back(folder + "libamdhip64.so" + version);

  std::string cause;
  for (const std::string &path : paths) {
    if (void *library = dlopen(path.c_str(), mode))
      return library;
    // Of a library that it has found, the linker names the file or what that
    // lacks, rather than the name that it was asked for.
    std::string message = dlerror();
    bool exists = sys::path::has_parent_path(path)
                      ? sys::fs::exists(path)
                      : !message.starts_with(path + ":");
    if (exists && cause.empty())
      cause = message;
  }
  if (!cause.empty())
    return cannotLoad(cause);
  return make_error<NotInstalled>(
      "cannot find HIP; install ROCm 6 or later, or set ROCQ_HIP_LIBRARY to "
      "the path of libamdhip64",
      inconvertibleErrorCode());
}

Expected<Library> Library::load(ArrayRef<std::string> preferred) {
  Expected<void *> handle = openLibrary(preferred);
  if (!handle)
    return handle.takeError();
  Library library;
  const char *missing = nullptr;
  auto find = [&]<typename Signature>(Function<Signature> &function) {
    function.address =
        reinterpret_cast<Signature *>(dlsym(*handle, function.name));
    if (!function.address && !missing)
      missing = function.name;
  };
#define FIND(result, name, parameters) find(library.name);
  ROCQ_HIP_FUNCTIONS(FIND)
#undef FIND
  if (missing)
    return createStringError(
        "the HIP library has no %s; rocq needs ROCm 6 or later", missing);
  return library;
}

Expected<int> Library::countDevices() const {
  int count = 0;
  auto getCount = hipGetDeviceCount;
  getCount.harmless = errorNoDevice;
  if (Error error = call(getCount, &count))
    return std::move(error);
  return count;
}
