rocq_add_library(RocqNumerics Codes.cpp Dequantize.cpp Format.cpp Parts.cpp Quantize.cpp
  ScaleRule.cpp Sparsify.cpp)
