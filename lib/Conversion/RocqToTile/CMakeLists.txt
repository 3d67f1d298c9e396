rocq_add_library(RocqToTile MLIR
  CodecLibrary.cpp
  Collective/Channel.cpp
  Collective/Collective.cpp
  Collective/Message.cpp
  Elementwise.cpp
  Gather.cpp
  KernelBuilder.cpp
  Product/Epilogue.cpp
  Product/KLoop.cpp
  Product/LowerProducts.cpp
  Product/PackedActivations.cpp
  Product/PackedRuns.cpp
  Product/PackedWeights.cpp
  Product/Recipes.cpp
  Product/Streams.cpp
  Product/TileOrder.cpp
  ProgramBuilder.cpp
  Quantizer.cpp
  Reduce.cpp
  RocqToTile.cpp
  RowEmitter.cpp
  RowKernels.cpp
  Runs.cpp
  ScaleKernels.cpp
  Sparsity.cpp
  LINK RocqPlan RocqTile RocqTransforms)
