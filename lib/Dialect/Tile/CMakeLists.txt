rocq_add_library(RocqTile MLIR IR/TileOps.cpp LINK RocqNumerics)
