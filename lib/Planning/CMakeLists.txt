rocq_add_library(RocqPlanning
  AttentionTiling.cpp
  Candidates.cpp
  Collective.cpp
  CollectiveModel.cpp
  CostModel.cpp
  KernelCost.cpp
  LoopShape.cpp
  Occupancy.cpp
  Route.cpp
  Schedule.cpp
  Tiling.cpp
  Variants.cpp
  LINK RocqTarget)
