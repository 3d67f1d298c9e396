# With RocqToPlan and CollectiveToTile, as they call each other.
rocq_add_library(RocqToBlock MLIR
  ../CollectiveToTile/Channel.cpp
  ../CollectiveToTile/Collective.cpp
  ../CollectiveToTile/Message.cpp
  ../RocqToPlan/LaunchBuilder.cpp
  ../RocqToPlan/Legality.cpp
  ../RocqToPlan/ProgramBuilder.cpp
  ../RocqToPlan/RocqToPlan.cpp
  ../RocqToPlan/Symbols.cpp
  BodyEmitter.cpp
  Elementwise.cpp
  FindScales.cpp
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
  Rows.cpp
  Runs.cpp
  TilePlace.cpp
  LINK RocqBlock RocqBlockToTile RocqPlan RocqTile RocqTransforms)
