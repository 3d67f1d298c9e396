rocq_add_library(RocqPlan MLIR IR/PlanOps.cpp)
