rocq_add_library(RocqBlockToTile MLIR
  CodecLibrary.cpp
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
  Expansions.cpp
  Gather.cpp
  Quantize.cpp
  Reduce.cpp
  Registers.cpp
  Shape.cpp
  LINK RocqBlockTransforms)
