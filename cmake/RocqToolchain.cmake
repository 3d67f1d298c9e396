# Finds LLVM, MLIR and lld, and sets what every target shares.

# The emulator's lanes are written with Clang's vector builtins.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "rocq is built with Clang, but ${CMAKE_CXX_COMPILER} is "
    "${CMAKE_CXX_COMPILER_ID}. Set CC and CXX, and configure a new folder.")
endif()

find_package(MLIR CONFIG QUIET HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "MLIR 22 was not found. Set MLIR_DIR to the folder that "
    "holds MLIRConfig.cmake. On Debian 12, `./dev build` installs it.")
endif()
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR
    "rocq needs MLIR 22, but ${MLIR_DIR} has ${LLVM_PACKAGE_VERSION}.")
endif()
if(NOT TARGET MLIR OR NOT TARGET LLVM OR NOT "AMDGPU" IN_LIST LLVM_TARGETS_TO_BUILD)
  message(FATAL_ERROR "rocq needs LLVM built with the AMDGPU target and "
    "LLVM_BUILD_LLVM_DYLIB=ON, which the one at ${LLVM_DIR} is not.")
endif()
find_package(LLD CONFIG QUIET HINTS "${LLVM_DIR}/../lld")
if(NOT LLD_FOUND)
  message(FATAL_ERROR "lld's libraries were not found beside ${LLVM_DIR}. "
    "Install them (Debian: liblld-22-dev) or set LLD_DIR.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

find_program(ROCQ_CCACHE ccache)
if(ROCQ_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache passes over files that use a precompiled header unless told not to.
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env CCACHE_DEPEND=1
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
    "${ROCQ_CCACHE}")
endif()

add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld ROCQ_HAS_LLD)
if(ROCQ_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()
