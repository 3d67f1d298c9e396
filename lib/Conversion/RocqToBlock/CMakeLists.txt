# With RocqToPlan, as each calls the other.
rocq_add_library(RocqToBlock MLIR
  ../RocqToPlan/LaunchBuilder.cpp
  ../RocqToPlan/Legality.cpp
  ../RocqToPlan/ProgramBuilder.cpp
  ../RocqToPlan/RocqToPlan.cpp
  CodecLibrary.cpp
  Collective/Channel.cpp
  Collective/Collective.cpp
  Collective/Message.cpp
  Elementwise.cpp
  Expansions.cpp
  Gather.cpp
  Product/ActivationStream.cpp
  Product/Epilogue.cpp
  Product/Fetch.cpp
  Product/KLoop.cpp
  Product/LowerProducts.cpp
  Product/PackedActivations.cpp
  Product/PackedRuns.cpp
  Product/PackedWeights.cpp
  Product/Recipes.cpp
  Product/SplitK.cpp
  Product/TileOrder.cpp
  Product/WeightStream.cpp
  Quantizer.cpp
  Reduce.cpp
  RowEmitter.cpp
  RowKernels.cpp
  Runs.cpp
  ScaleKernels.cpp
  Sparsity.cpp
  LINK RocqBlock RocqPlan RocqTile RocqTransforms)
