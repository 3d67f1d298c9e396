rocq_add_library(RocqFromLinalg MLIR
  Contraction.cpp
  Formula.cpp
  LinalgToRocq.cpp
  Offsets.cpp
  Operand.cpp
  Rebuild.cpp
  Side.cpp
  Term.cpp
  View.cpp
  LINK RocqDialect)
