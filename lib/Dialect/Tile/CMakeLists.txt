rocq_add_library(RocqTile MLIR
  IR/TileOps.cpp
  Utils/Int.cpp
  Utils/Real.cpp
  LINK RocqNumerics)
