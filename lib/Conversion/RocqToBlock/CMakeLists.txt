# With RocqToPlan and CollectiveToTile, as they call each other.
rocq_add_library(RocqToBlock MLIR
  ../CollectiveToTile/Channel.cpp
  ../CollectiveToTile/Collective.cpp
  ../CollectiveToTile/Message.cpp
  ../RocqToPlan/LaunchBuilder.cpp
  ../RocqToPlan/Legality.cpp
  ../RocqToPlan/ProgramBuilder.cpp
  ../RocqToPlan/Overwriting.cpp
  ../RocqToPlan/RocqToPlan.cpp
  Attention/Attention.cpp
  Attention/Decode.cpp
  Attention/Flash.cpp
  Attention/Operands.cpp
  Attention/Prefill.cpp
  Attention/Results.cpp
  Attention/Sequences.cpp
  BodyEmitter.cpp
  Copy.cpp
  FindScales.cpp
  FusionEmitter.cpp
  Indexing.cpp
  Matmul/Epilogue.cpp
  Matmul/KLoop.cpp
  Matmul/Matmul.cpp
  Matmul/SplitK.cpp
  Matmul/TileOrder.cpp
  Matmul/Variant.cpp
  Pack/Activations.cpp
  Pack/PackedMatrix.cpp
  Pack/Weights.cpp
  QuantizedTile.cpp
  RowReduction.cpp
  Rows.cpp
  Scatter.cpp
  TilePlace.cpp
  LINK RocqBlock RocqPlan RocqTile RocqTransforms)
