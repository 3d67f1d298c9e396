rocq_add_library(RocqTileToGpu MLIR
  AtomicOps.cpp
  BufferOps.cpp
  Decode.cpp
  Encode.cpp
  LaneOps.cpp
  MatrixOps.cpp
  Mma.cpp
  TileToGpu.cpp
  LINK RocqDialect RocqTile)
