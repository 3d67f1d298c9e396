rocq_add_library(RocqBlock MLIR
  IR/BlockDialect.cpp
  IR/BlockTypes.cpp
  IR/MatrixOps.cpp
  IR/MemoryOps.cpp
  IR/ShapeOps.cpp
  IR/RowOps.cpp
  IR/Tiles.cpp
  IR/CodecOps.cpp
  Utils/Build.cpp
  LINK RocqDialect RocqLayout RocqPlan RocqTarget RocqTile)
