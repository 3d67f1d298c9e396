rocq_add_library(RocqNumerics Format.cpp ScaleRule.cpp)
