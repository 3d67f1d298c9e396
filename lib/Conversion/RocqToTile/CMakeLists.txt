rocq_add_library(RocqToTile MLIR
  Elementwise.cpp
  Gather.cpp
  KernelBuilder.cpp
  Product.cpp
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
