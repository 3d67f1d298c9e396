// RUN: rocq-opt %s --rocq-schedule-streams | FileCheck %s --check-prefixes=MI300A
// RUN: rocq-opt %s --rocq-schedule-streams="occupancy-ceiling=1 stagger=0" | FileCheck %s --check-prefix=WAVES
// RUN: rocq-opt %s --rocq-schedule-streams="occupancy-ceiling=1 max-wavefronts=0" | FileCheck %s --check-prefix=STREAMS
// RUN: rocq-opt %s --rocq-schedule-streams="occupancy-ceiling=1 max-wavefronts=0 max-streams=8" | FileCheck %s --check-prefix=FILL
// RUN: not rocq-opt %s --rocq-schedule-streams=max-streams=0 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: not rocq-opt %s --rocq-schedule-streams=occupancy-ceiling=85 2>&1 | FileCheck %s --check-prefix=PERCENT

// Three launches of 3,000 wavefronts stay under 10,000.
// MI300A: attributes {stagger =
// MI300A: stream 2
// MI300A-NOT: stream 3

// WAVES-NOT: stagger
// WAVES: stream 2
// WAVES-NOT: stream 3

// STREAMS: stream 3
// STREAMS-NOT: stream 4

// FILL: stream 4
// FILL-NOT: stream 5

// NONE: error: max-streams is 0, but must be from 1 to 64
// PERCENT: error: occupancy-ceiling is 85, but must be from 0 to 1
rocq_plan.program @six_requests target "mi300a" arguments [] results [] {
  %0 = rocq_plan.launch @request() grid [1, 1, 1] block [64, 1, 1] {microseconds = 50.0, fill = 0.19, wavefronts = 3000}
  %1 = rocq_plan.launch @request() grid [1, 1, 1] block [64, 1, 1] {microseconds = 50.0, fill = 0.19, wavefronts = 3000}
  %2 = rocq_plan.launch @request() grid [1, 1, 1] block [64, 1, 1] {microseconds = 50.0, fill = 0.19, wavefronts = 3000}
  %3 = rocq_plan.launch @request() grid [1, 1, 1] block [64, 1, 1] {microseconds = 50.0, fill = 0.19, wavefronts = 3000}
  %4 = rocq_plan.launch @request() grid [1, 1, 1] block [64, 1, 1] {microseconds = 50.0, fill = 0.19, wavefronts = 3000}
  %5 = rocq_plan.launch @request() grid [1, 1, 1] block [64, 1, 1] {microseconds = 50.0, fill = 0.19, wavefronts = 3000}
}
