# The three kinds of target that rocq is made of.

add_custom_target(rocq-headers)

# rocq_tablegen(<file.td> <output> <generator flags> [<output> <flags> ...])
function(rocq_tablegen source)
  set(includes "${PROJECT_SOURCE_DIR}/include" ${MLIR_INCLUDE_DIRS})
  list(TRANSFORM includes PREPEND -I)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN name flags)
    separate_arguments(flags)
    set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}")
    add_custom_command(OUTPUT "${output}"
      COMMAND mlir-tblgen ${flags} ${includes} --write-if-changed
              "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${output}" -d "${output}.d"
      DEPENDS "${source}"
      DEPFILE "${output}.d"
      COMMENT "Generating ${name}")
    list(APPEND outputs "${output}")
  endwhile()
  file(RELATIVE_PATH path "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/${source}")
  string(MAKE_C_IDENTIFIER "${path}" target)
  add_custom_target(${target} DEPENDS ${outputs})
  add_dependencies(rocq-headers ${target})
endfunction()

# rocq_configure_target(<target> [MLIR]): MLIR brings the precompiled header.
function(rocq_configure_target target)
  target_include_directories(${target} PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/lib")
  target_include_directories(${target} SYSTEM PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>"
    "$<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS}>"
    "$<BUILD_INTERFACE:${MLIR_INCLUDE_DIRS}>")
  target_include_directories(${target} SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/lib")
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-unused-parameter
    -Wno-missing-field-initializers -ffp-contract=off)
  if("MLIR" IN_LIST ARGN)
    separate_arguments(flags UNIX_COMMAND "${ROCQ_MLIR_FLAGS}")
    # Programs would get -fPIE, which the precompiled header was not built for.
    set_target_properties(${target} PROPERTIES
      POSITION_INDEPENDENT_CODE OFF DEFINE_SYMBOL "")
    target_compile_options(${target} PRIVATE -fPIC -fno-exceptions ${flags})
    target_link_libraries(${target} PUBLIC MLIR)
    if(NOT target STREQUAL "RocqPrecompiled")
      target_precompile_headers(${target} REUSE_FROM RocqPrecompiled)
      add_dependencies(${target} rocq-headers)
    endif()
  endif()
  target_link_libraries(${target} PUBLIC LLVM)
endfunction()

# rocq_add_library(<name> [MLIR] <sources> [LINK <libraries>])
function(rocq_add_library name)
  cmake_parse_arguments(ARG "MLIR" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  target_link_options(${name} INTERFACE ${ROCQ_SANITIZER_LINK_OPTIONS})
  if(ARG_MLIR)
    rocq_configure_target(${name} MLIR)
  else()
    rocq_configure_target(${name})
  endif()
  set_property(GLOBAL APPEND PROPERTY ROCQ_LIBRARIES ${name})
endfunction()

# rocq_add_tool(<name> <sources> [LINK <libraries>]): a program that uses MLIR.
function(rocq_add_tool name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  rocq_configure_target(${name} MLIR)
  set_property(GLOBAL APPEND PROPERTY ROCQ_TOOLS ${name})
endfunction()

# Upstream headers only, so that no edit of rocq rebuilds it.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/Precompiled.cpp" CONTENT "")
add_library(RocqPrecompiled OBJECT "${PROJECT_BINARY_DIR}/Precompiled.cpp")
rocq_configure_target(RocqPrecompiled MLIR)
target_precompile_headers(RocqPrecompiled PRIVATE
  <mlir/Conversion/LLVMCommon/Pattern.h>
  <mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h>
  <mlir/Dialect/Affine/IR/AffineOps.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/GPU/IR/GPUDialect.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/LLVMIR/ROCDLDialect.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>
  <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h>
  <llvm/Support/JSON.h>)
