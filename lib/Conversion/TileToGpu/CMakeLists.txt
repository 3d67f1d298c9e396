rocq_add_library(RocqTileToGpu MLIR
  Codes.cpp
  MatrixOps.cpp
  TileToGpu.cpp
  LINK RocqDialect RocqTile)
