rocq_add_library(RocqNumerics Codes.cpp Dequantize.cpp Format.cpp Quantize.cpp
  ScaleRule.cpp Sparsify.cpp)
