set(ROCQ_DEVICE_LIBS "${PROJECT_BINARY_DIR}/device-libs" CACHE PATH
    "The last place to look for the ROCm device libs")

rocq_add_library(RocqBackend
  Backend.cpp
  DeviceLibs.cpp
  Errata/Errata.cpp
  Errata/IrFixes.cpp
  Errata/MachineFixes.cpp
  Errata/WaitCounters.cpp
  Intrinsics.cpp
  Link.cpp
  SinkOffsets.cpp
  LINK RocqTarget)
target_compile_options(RocqBackend PRIVATE -O1)
set_source_files_properties(DeviceLibs.cpp PROPERTIES
  COMPILE_DEFINITIONS "ROCQ_DEVICE_LIBS=\"${ROCQ_DEVICE_LIBS}\"")
target_link_libraries(RocqBackend PUBLIC lldELF lldCommon)
# Link.cpp says why.
target_link_options(RocqBackend INTERFACE
  LINKER:--wrap=_ZN4llvm2cl25ResetAllOptionOccurrencesEv)
