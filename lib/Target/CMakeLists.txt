rocq_add_library(RocqTarget MatrixInstruction.cpp Target.cpp
  LINK RocqLayout RocqNumerics)
