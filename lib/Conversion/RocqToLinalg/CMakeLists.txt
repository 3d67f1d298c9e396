rocq_add_library(RocqToLinalg MLIR
  Attention.cpp
  Codes.cpp
  GenericBuilder.cpp
  Quantize.cpp
  RocqToLinalg.cpp
  Routing.cpp
  LINK RocqDialect RocqTile)
