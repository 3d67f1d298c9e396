rocq_add_library(RocqEmulator
  BlockMatrix.cpp
  Chip.cpp
  Control.cpp
  Conversion.cpp
  Counters.cpp
  CrossLane.cpp
  Decoder.cpp
  Dispatch.cpp
  GlobalMemory.cpp
  Launch.cpp
  Lds.cpp
  LdsInstructions.cpp
  Matrix.cpp
  Memory.cpp
  MemoryInstructions.cpp
  Minifloat.cpp
  Module.cpp
  Operations.cpp
  Ordering.cpp
  Scalar.cpp
  Scoreboard.cpp
  Step.cpp
  Syntax.cpp
  Taint.cpp
  Transfer.cpp
  Vector.cpp
  Wave.cpp
  Workgroup.cpp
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
