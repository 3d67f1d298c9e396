rocq_add_library(RocqTile MLIR
  Analysis/CertainLoads.cpp
  Analysis/ControlFlow.cpp
  Analysis/InstructionCounts.cpp
  Analysis/KnownBits.cpp
  Analysis/Ranges.cpp
  Analysis/Work.cpp
  Codecs/Arrange.cpp
  Codecs/Decode.cpp
  Codecs/Quantizer.cpp
  Codecs/Sparsity.cpp
  Codecs/Widen.cpp
  IR/CodecOps.cpp
  IR/MmaOp.cpp
  IR/TileOps.cpp
  Transforms/CheckTokens.cpp
  Transforms/CountWaits.cpp
  Transforms/DeferScaling.cpp
  Transforms/Interleave.cpp
  Transforms/PinAccumulators.cpp
  Transforms/Spread.cpp
  Transforms/TakeTurns.cpp
  Utils/Int.cpp
  Utils/KernelBuilder.cpp
  Utils/Real.cpp
  Utils/Vectors.cpp
  LINK RocqDialect RocqPacking RocqPlan)
