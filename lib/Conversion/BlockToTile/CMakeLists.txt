rocq_add_library(RocqBlockToTile MLIR
  ControlFlow.cpp
  Distribute.cpp
  Distributor.cpp
  Elementwise.cpp
  Registers.cpp
  Shape.cpp
  LINK RocqBlockTransforms)
