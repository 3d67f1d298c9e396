rocq_add_library(RocqTarget
  CostModel.cpp
  Layout.cpp
  MatrixInstruction.cpp
  Route.cpp
  Target.cpp
  Tiling.cpp
  LINK RocqNumerics)
