rocq_add_library(RocqTileToGpu MLIR
  AtomicOps.cpp
  BufferOps.cpp
  CodecLibrary.cpp
  Decode.cpp
  Encode.cpp
  LaneOps.cpp
  Mma.cpp
  SchedulingOps.cpp
  TileToGpu.cpp
  LINK RocqBlock RocqDialect RocqTile)
