# With RocqToPlan, as each calls the other.
rocq_add_library(RocqToBlock MLIR
  ../RocqToPlan/LaunchBuilder.cpp
  ../RocqToPlan/Legality.cpp
  ../RocqToPlan/ProgramBuilder.cpp
  ../RocqToPlan/RocqToPlan.cpp
  ../RocqToPlan/Symbols.cpp
  BodyEmitter.cpp
  Collective/Channel.cpp
  Collective/Collective.cpp
  Collective/Message.cpp
  Elementwise.cpp
  FusionEmitter.cpp
  Gather.cpp
  Indexing.cpp
  Product/ActivationStream.cpp
  Product/Epilogue.cpp
  Product/Fetch.cpp
  Product/KLoop.cpp
  Product/LowerProducts.cpp
  Product/PackedActivations.cpp
  Product/PackedRuns.cpp
  Product/PackedWeights.cpp
  Product/SplitK.cpp
  Product/TileOrder.cpp
  Product/WeightStream.cpp
  QuantizedTile.cpp
  Reduce.cpp
  RowEmitter.cpp
  RowKernels.cpp
  RowReduction.cpp
  Runs.cpp
  ScaleKernels.cpp
  TilePlace.cpp
  LINK RocqBlock RocqBlockToTile RocqPlan RocqTile RocqTransforms)
