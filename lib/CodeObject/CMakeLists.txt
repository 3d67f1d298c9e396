rocq_add_library(RocqCodeObject
  CodeObject.cpp
  Plan.cpp
  PlanJson.cpp
  PlanViews.cpp
  Size.cpp)
