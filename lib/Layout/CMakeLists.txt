rocq_add_library(RocqLayout Banks.cpp Layout.cpp)
