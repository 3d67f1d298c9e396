# Instruments every target. docs/testing.md says how such a build is run.

set(ROCQ_SANITIZE "" CACHE STRING
    "address (ASan, UBSan and the fuzzers) or thread (TSan); both turn assertions on")
if(NOT ROCQ_SANITIZE)
  return()
elseif(ROCQ_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  # What libFuzzer steers by. Its tracing of comparisons would slow the tests.
  add_compile_options(-fsanitize-coverage=inline-8bit-counters,pc-table)
elseif(ROCQ_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "ROCQ_SANITIZE is ${ROCQ_SANITIZE}, and not address or thread.")
endif()

add_compile_options(${sanitizers} -O1 -gline-tables-only -UNDEBUG -D_GLIBCXX_ASSERTIONS
  -Wno-pass-failed)

# Python preloads the runtime and its children inherit it, so all share one.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" --print-runtime-dir
  OUTPUT_VARIABLE runtimes OUTPUT_STRIP_TRAILING_WHITESPACE)
set(ROCQ_SANITIZER_LINK_OPTIONS ${sanitizers})
if(ROCQ_SANITIZE STREQUAL "address")
  list(APPEND ROCQ_SANITIZER_LINK_OPTIONS -shared-libsan "LINKER:-rpath,${runtimes}")
  file(GLOB asan_runtime "${runtimes}/libclang_rt.asan.so"
    "${runtimes}/libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so")
  set(ROCQ_TEST_LAUNCHER "${PROJECT_BINARY_DIR}/bin/with-asan")
  configure_file("${CMAKE_CURRENT_LIST_DIR}/with-asan.in" "${ROCQ_TEST_LAUNCHER}" @ONLY)
endif()
add_link_options(${ROCQ_SANITIZER_LINK_OPTIONS})
