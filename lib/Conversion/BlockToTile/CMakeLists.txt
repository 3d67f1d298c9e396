rocq_add_library(RocqBlockToTile MLIR
  ControlFlow.cpp
  Distribute.cpp
  Distributor.cpp
  Elementwise.cpp
  Memory/GlobalMemory.cpp
  Memory/Lds.cpp
  Memory/LdsCopy.cpp
  Memory/Placement.cpp
  Memory/Transfer.cpp
  Memory/View.cpp
  Registers.cpp
  Shape.cpp
  LINK RocqBlockTransforms)
