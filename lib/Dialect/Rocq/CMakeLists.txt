rocq_add_library(RocqDialect MLIR
  IR/RocqDialect.cpp
  IR/RocqOps.cpp
  IR/RocqTypes.cpp
  LINK RocqNumerics RocqTarget)

rocq_add_library(RocqTransforms MLIR
  Transforms/SelectEntry.cpp
  Transforms/SetTarget.cpp
  LINK RocqDialect)
