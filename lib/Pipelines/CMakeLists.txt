rocq_add_library(RocqPipelines MLIR
  Compile.cpp
  Pipelines.cpp
  Registration.cpp
  Report.cpp
  ToHsaco.cpp
  LINK
  RocqBlockToTile
  RocqFromLinalg
  RocqGpuToHsaco
  RocqGuards
  RocqPlanTransforms
  RocqTileToGpu
  RocqToBlock
  RocqToLinalg
  RocqTransforms
)
