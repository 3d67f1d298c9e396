rocq_add_library(RocqTarget
  Collective.cpp
  CostModel.cpp
  Layout.cpp
  MatrixInstruction.cpp
  Route.cpp
  Target.cpp
  Tiling.cpp
  LINK RocqNumerics)
