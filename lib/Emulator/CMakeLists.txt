rocq_add_library(RocqEmulator
  BankConflicts.cpp
  Chip.cpp
  Counters.cpp
  Decoder.cpp
  Disassembler.cpp
  Dispatch.cpp
  Footprint.cpp
  GlobalMemory.cpp
  InterleavedRun.cpp
  Launch.cpp
  Lds.cpp
  Memory.cpp
  Module.cpp
  Operand.cpp
  ParallelRun.cpp
  Scratch.cpp
  Syntax.cpp
  Transfer.cpp
  Wave.cpp
  Workgroup.cpp
  Checks/Hazards.cpp
  Checks/Ordering.cpp
  Checks/Scoreboard.cpp
  Checks/Taint.cpp
  Instructions/Atomic.cpp
  Instructions/BlockMatrix.cpp
  Instructions/Computation.cpp
  Instructions/Control.cpp
  Instructions/Conversion.cpp
  Instructions/ConversionOperations.cpp
  Instructions/CrossLane.cpp
  Instructions/FloatOperations.cpp
  Instructions/IntegerOperations.cpp
  Instructions/LdsInstructions.cpp
  Instructions/Matrix.cpp
  Instructions/Minifloat.cpp
  Instructions/Operations.cpp
  Instructions/ProductOperations.cpp
  Instructions/Scalar.cpp
  Instructions/ScalarMemory.cpp
  Instructions/Vector.cpp
  Instructions/VectorMemory.cpp
  LINK RocqCodeObject)
target_compile_options(RocqEmulator PRIVATE
  -fno-exceptions -fno-math-errno -fno-strict-aliasing -fwrapv)
# Parsing LLVM's headers once halves the time that the library takes to build.
target_precompile_headers(RocqEmulator PRIVATE
  <llvm/ADT/BitVector.h>
  <llvm/ADT/DenseMap.h>
  <llvm/ADT/StringExtras.h>
  <llvm/ADT/StringMap.h>
  <llvm/Support/Error.h>
  <llvm/Support/FormatVariadic.h>
  <llvm/Support/JSON.h>
  <cmath>
  <map>
  <mutex>)
