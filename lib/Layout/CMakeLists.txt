rocq_add_library(RocqLayout Layout.cpp)
