rocq_add_library(RocqTileToGpu MLIR
  Decode.cpp
  Encode.cpp
  LaneOps.cpp
  MatrixOps.cpp
  TileToGpu.cpp
  BufferOps.cpp
  LINK RocqDialect RocqTile)
