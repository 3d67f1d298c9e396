rocq_add_library(RocqPacking
  HostPacking.cpp
  Packing.cpp
  Panels.cpp
  LINK RocqNumerics RocqPlanning)
