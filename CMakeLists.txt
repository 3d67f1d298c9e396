cmake_minimum_required(VERSION 3.20)

list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_SOURCE_DIR}/cmake")
include(RocqDefaults)

project(rocq VERSION 0.1.0 LANGUAGES C CXX)

option(ROCQ_PYTHON "Build the Python package, rocq-run and the tests" ON)
set(ROCQ_MLIR_FLAGS "-O1" CACHE STRING
    "Extra flags for the code that uses MLIR; -O0 builds fastest")

include(RocqToolchain)
include(RocqSanitizers)
include(AddRocq)

add_subdirectory(include/rocq)
add_subdirectory(lib)
add_subdirectory(tools)
if(ROCQ_PYTHON)
  add_subdirectory(python)
  if(NOT SKBUILD)
    add_subdirectory(test)
  endif()
endif()
include(RocqInstall)

# `./dev lint` loads this into clang-tidy.
add_library(RocqTidyScope MODULE EXCLUDE_FROM_ALL utils/TidyScope.cpp)
target_include_directories(RocqTidyScope SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_options(RocqTidyScope PRIVATE -O0)
