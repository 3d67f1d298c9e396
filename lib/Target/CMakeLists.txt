rocq_add_library(RocqTarget
  Collective.cpp
  CollectiveModel.cpp
  CostModel.cpp
  KernelCost.cpp
  Layout.cpp
  LoopShape.cpp
  MatrixInstruction.cpp
  Occupancy.cpp
  Route.cpp
  Target.cpp
  Tiling.cpp
  LINK RocqLayout RocqNumerics)
