rocq_add_library(RocqBlock MLIR
  IR/BlockDialect.cpp
  IR/BlockTypes.cpp
  IR/CodecOps.cpp
  IR/GatherOps.cpp
  IR/MatrixOps.cpp
  IR/MemoryOps.cpp
  IR/MmaLayouts.cpp
  IR/QuantizeOps.cpp
  IR/ReduceOps.cpp
  IR/ShapeOps.cpp
  IR/Tiles.cpp
  IR/Verify.cpp
  Utils/Build.cpp
  Utils/Symbols.cpp
  Utils/TileMath.cpp
  LINK RocqDialect RocqLayout RocqPlan RocqTarget RocqTile)

rocq_add_library(RocqBlockTransforms MLIR
  Analysis/Timetable.cpp
  Transforms/AllocateLds.cpp
  Transforms/AssignLayouts.cpp
  Transforms/Pipeline.cpp
  Transforms/SplitPhases.cpp
  Transforms/StageInLds.cpp
  Utils/Kernels.cpp
  Utils/Planes.cpp
  LINK RocqBlock RocqPlanning)
