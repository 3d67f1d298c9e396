rocq_add_library(RocqTarget
  Target.cpp
  LINK RocqNumerics)
