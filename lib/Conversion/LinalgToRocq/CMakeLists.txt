rocq_add_library(RocqFromLinalg MLIR
  LinalgToRocq.cpp
  Offsets.cpp
  Operand.cpp
  Term.cpp
  View.cpp
  LINK RocqDialect)
