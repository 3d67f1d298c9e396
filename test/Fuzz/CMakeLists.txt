# libFuzzer targets under ASan and UBSan, which `./dev fuzz` builds and runs.

set(sanitizers -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)

# A second copy of the libraries that need no MLIR, instrumented.
add_library(RocqInstrumented STATIC EXCLUDE_FROM_ALL)
foreach(library CodeObject Emulator Runtime)
  get_target_property(sources Rocq${library} SOURCES)
  list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/lib/${library}/")
  target_sources(RocqInstrumented PRIVATE ${sources})
endforeach()
rocq_configure_target(RocqInstrumented)
get_target_property(headers RocqEmulator PRECOMPILE_HEADERS)
target_precompile_headers(RocqInstrumented PRIVATE ${headers})
target_compile_options(RocqInstrumented PRIVATE
  ${sanitizers} -O0 -gline-tables-only -fno-exceptions -fno-strict-aliasing -fwrapv)
set_target_properties(RocqInstrumented PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

foreach(subject Plan CodeObject)
  string(TOLOWER "rocq-fuzz-${subject}" target)
  add_executable(${target} EXCLUDE_FROM_ALL Fuzz${subject}.cpp)
  rocq_configure_target(${target})
  target_compile_options(${target} PRIVATE ${sanitizers} -O0 -gline-tables-only)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer,address,undefined)
  target_link_libraries(${target} PRIVATE RocqInstrumented)
endforeach()
