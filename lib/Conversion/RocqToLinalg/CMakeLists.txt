rocq_add_library(RocqToLinalg MLIR
  Codes.cpp
  GenericBuilder.cpp
  Quantize.cpp
  RocqToLinalg.cpp
  LINK RocqDialect RocqTile)
