rocq_add_library(RocqDialect MLIR
  IR/AttentionOps.cpp
  IR/CheckOps.cpp
  IR/CollectiveOps.cpp
  IR/RocqDialect.cpp
  IR/RocqOps.cpp
  IR/RocqTypes.cpp
  IR/RoutingOps.cpp
  IR/ScatterOps.cpp
  IR/Sizes.cpp
  LINK RocqNumerics RocqPlanning)

rocq_add_library(RocqTransforms MLIR
  Transforms/Argmax.cpp
  Transforms/Assertions.cpp
  Transforms/BatchInvariance.cpp
  Transforms/CheckAttributes.cpp
  Transforms/ChooseSparsity.cpp
  Transforms/Combiner.cpp
  Transforms/Decompose.cpp
  Transforms/FormGathers.cpp
  Transforms/FormScatters.cpp
  Transforms/Fuse.cpp
  Transforms/Fusion.cpp
  Transforms/IndexChecks.cpp
  Transforms/InsertChecks.cpp
  Transforms/Matmuls.cpp
  Transforms/MergedWeights.cpp
  Transforms/Normalize.cpp
  Transforms/Positions.cpp
  Transforms/ReifyShapes.cpp
  Transforms/Requirements.cpp
  Transforms/SelectEntry.cpp
  Transforms/SelectTiling.cpp
  Transforms/SetTarget.cpp
  Transforms/ShapeInference.cpp
  Transforms/Shapes.cpp
  Transforms/SplitReductions.cpp
  Transforms/TilingModels.cpp
  Transforms/UnrollLoops.cpp
  Transforms/Untangle.cpp
  Transforms/WeightFacts.cpp
  LINK RocqDialect RocqPlan)
