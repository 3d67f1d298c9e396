rocq_add_library(RocqRuntime
  Device.cpp
  EmulatorDevice.cpp
  Group.cpp
  HipDevice.cpp
  HipLibrary.cpp
  HostMemory.cpp
  Program.cpp
  Signature.cpp
  Streams.cpp
  Weights.cpp
  Workspace.cpp
  LINK RocqCodeObject RocqEmulator RocqNumerics RocqTarget ${CMAKE_DL_LIBS})

# librocq_runtime.so, which exports the C API and nothing else.
add_library(rocq_runtime SHARED CApi.cpp)
rocq_configure_target(rocq_runtime)
target_link_libraries(rocq_runtime PRIVATE RocqRuntime)
target_link_options(rocq_runtime PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/CApi.map")
set_target_properties(rocq_runtime PROPERTIES SOVERSION 1)
set_property(GLOBAL APPEND PROPERTY ROCQ_TOOLS rocq_runtime)
