rocq_add_library(RocqCodeObject
  CodeObject.cpp)
