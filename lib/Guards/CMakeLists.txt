rocq_add_library(RocqGuards MLIR
  Bytecode.cpp
  CrashGuard.cpp
  Source.cpp
  Verify.cpp)
