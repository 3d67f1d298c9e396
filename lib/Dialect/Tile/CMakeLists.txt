rocq_add_library(RocqTile MLIR
  IR/TileOps.cpp
  Transforms/Interleave.cpp
  Utils/Int.cpp
  Utils/Real.cpp
  Utils/Vectors.cpp
  LINK RocqNumerics)
