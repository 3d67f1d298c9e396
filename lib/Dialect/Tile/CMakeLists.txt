rocq_add_library(RocqTile MLIR
  Analysis/InstructionCounts.cpp
  Analysis/Work.cpp
  IR/TileOps.cpp
  Transforms/Interleave.cpp
  Utils/Int.cpp
  Utils/KernelBuilder.cpp
  Utils/Real.cpp
  Utils/Vectors.cpp
  LINK RocqDialect RocqPlan RocqPlanning)
