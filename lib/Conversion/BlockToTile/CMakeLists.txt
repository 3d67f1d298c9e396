rocq_add_library(RocqBlockToTile MLIR
  Blocks.cpp
  Butterflies.cpp
  Codecs.cpp
  ControlFlow.cpp
  Distribute.cpp
  Distributor.cpp
  Elementwise.cpp
  Expansions.cpp
  Floats.cpp
  Gather.cpp
  Memory/Arrive.cpp
  Memory/GlobalMemory.cpp
  Memory/Lds.cpp
  Memory/LdsCopy.cpp
  Memory/Pages.cpp
  Memory/Placement.cpp
  Memory/Transfer.cpp
  Memory/View.cpp
  Mma.cpp
  Quantize.cpp
  Reduce.cpp
  Registers.cpp
  Scatter.cpp
  Shape.cpp
  WholeOperands.cpp
  LINK RocqBlockTransforms)
