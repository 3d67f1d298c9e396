# rocq_add_fuzzer(<subject> [MLIR] <source> LINK <libraries>): rocq-fuzz-<subject>.
# A build with no ASan only knows how to compile the source, which clang-tidy needs.
function(rocq_add_fuzzer subject)
  cmake_parse_arguments(ARG "MLIR" "" "LINK" ${ARGN})
  set(target rocq-fuzz-${subject})
  if(ROCQ_SANITIZE STREQUAL "address")
    add_executable(${target} ${ARG_UNPARSED_ARGUMENTS})
    # A shared ASan would come after libFuzzer's libstdc++, and must be first.
    target_link_options(${target} PRIVATE -fsanitize=fuzzer -static-libsan)
  else()
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${ARG_UNPARSED_ARGUMENTS})
  endif()
  target_link_libraries(${target} PRIVATE ${ARG_LINK})
  if(ARG_MLIR)
    rocq_configure_target(${target} MLIR)
  else()
    rocq_configure_target(${target})
  endif()
endfunction()

rocq_add_fuzzer(codeobject FuzzCodeObject.cpp LINK RocqRuntime)

rocq_add_fuzzer(plan FuzzPlan.cpp LINK RocqRuntime)
target_compile_definitions(rocq-fuzz-plan PRIVATE
  "ROCQ_KERNELS=\"${PROJECT_SOURCE_DIR}/test/Inputs/Fixtures/sparse-0.1.0.hsaco\"")

rocq_add_fuzzer(syntax MLIR FuzzSyntax.cpp LINK RocqPipelines)

# For the fuzzers in Python. Unless libFuzzer is loaded before ASan's runtime, the stubs of
# that runtime take all coverage.
if(ROCQ_SANITIZE STREQUAL "address")
  file(GLOB archive "${runtimes}/libclang_rt.fuzzer_no_main.a"
    "${runtimes}/libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a")
  add_custom_command(OUTPUT libfuzzer.so VERBATIM
    COMMAND "${CMAKE_CXX_COMPILER}" -shared -o libfuzzer.so
            -Wl,--whole-archive "${archive}" -Wl,--no-whole-archive)
  add_custom_target(rocq-libfuzzer ALL DEPENDS libfuzzer.so)
endif()
