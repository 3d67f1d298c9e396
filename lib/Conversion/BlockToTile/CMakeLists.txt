rocq_add_library(BlockToTile MLIR
  ControlFlow.cpp
  Distribute.cpp
  Distributor.cpp
  Elementwise.cpp
  Registers.cpp
  Shape.cpp
  LINK RocqBlock RocqTile)
