rocq_add_library(RocqPlan MLIR IR/PlanOps.cpp)

rocq_add_library(RocqPlanTransforms MLIR
  Transforms/AssignBuffers.cpp
  Transforms/Export.cpp
  Transforms/JoinLaunches.cpp
  Transforms/PriceLaunches.cpp
  Transforms/Schedule.cpp
  Transforms/ScheduleStreams.cpp
  Transforms/VerifySchedule.cpp
  LINK RocqCodeObject RocqPlan RocqPlanning RocqTile RocqTransforms)
