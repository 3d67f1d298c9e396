rocq_add_library(RocqGpuToHsaco MLIR
  Describe.cpp
  EmitHsaco.cpp
  LowerKernels.cpp
  LINK RocqBackend RocqPlanTransforms)
