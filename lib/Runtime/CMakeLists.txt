rocq_add_library(RocqRuntime
  Checks.cpp
  Device.cpp
  EmulatorDevice.cpp
  Group.cpp
  HipDevice.cpp
  HipLibrary.cpp
  HostMemory.cpp
  PackedArguments.cpp
  Prepared.cpp
  Program.cpp
  Requirements.cpp
  Signature.cpp
  Streams.cpp
  Weights.cpp
  Workspace.cpp
  LINK RocqCodeObject RocqEmulator RocqPacking ${CMAKE_DL_LIBS})

# The kernels that check a call's data, which Checks.cpp embeds for each chip.
# Clang lacks the workarounds of lib/Codegen/Errata, of which they need these.
foreach(chip gfx942 gfx950 gfx1100 gfx1101 gfx1150 gfx1151 gfx1200 gfx1201)
  set(object "${CMAKE_CURRENT_BINARY_DIR}/Scan-${chip}.hsaco")
  add_custom_command(OUTPUT "${object}" VERBATIM
    COMMAND "${CMAKE_C_COMPILER}" -cl-std=clc++2021 -cl-no-stdinc -ffreestanding -O2 -Wall
            -target amdgcn-amd-amdhsa -mcpu=${chip} -mcode-object-version=5 -nogpulib
            -Xclang -target-feature -Xclang -bitop3-insts
            -Xclang -target-feature -Xclang -real-true16 -mllvm -amdgpu-enable-vopd=0
            "${CMAKE_CURRENT_SOURCE_DIR}/Scan.clcpp" -o "${object}"
    DEPENDS Scan.clcpp Scan.h)
  set_property(SOURCE Checks.cpp APPEND PROPERTY OBJECT_DEPENDS "${object}")
  string(APPEND arrays "static const uint8_t ${chip}[] = {\n#embed \"Scan-${chip}.hsaco\"\n};\n")
  string(APPEND rows "{\"${chip}\", ${chip}},")
endforeach()
file(CONFIGURE OUTPUT ScanKernels.inc CONTENT
  "${arrays}static const std::pair<StringRef, ArrayRef<uint8_t>> scanKernels[] = {${rows}};\n")

# librocq_runtime.so, which exports the C API and nothing else.
add_library(rocq_runtime SHARED CApi.cpp)
rocq_configure_target(rocq_runtime)
target_link_libraries(rocq_runtime PRIVATE RocqRuntime)
target_link_options(rocq_runtime PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/CApi.map")
set_target_properties(rocq_runtime PROPERTIES SOVERSION 1)
set_property(GLOBAL APPEND PROPERTY ROCQ_TOOLS rocq_runtime)
