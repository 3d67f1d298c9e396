rocq_add_library(RocqTileToGpu MLIR
  Decode.cpp
  Encode.cpp
  LaneOps.cpp
  MatrixOps.cpp
  TileToGpu.cpp
  WindowOps.cpp
  LINK RocqDialect RocqTile)
