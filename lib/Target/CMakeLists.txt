rocq_add_library(RocqTarget
  Layout.cpp
  MatrixInstruction.cpp
  Target.cpp
  LINK RocqLayout RocqNumerics)
