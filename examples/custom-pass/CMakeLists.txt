# Passes of your own on an installed rocq. docs/install.md says how to build them.
cmake_minimum_required(VERSION 3.20)
project(custom-pass LANGUAGES C CXX)

find_package(Rocq 0.1 REQUIRED)

add_executable(custom-opt custom-opt.cpp QuantizeActivations.cpp StreamWeights.cpp)
target_link_libraries(custom-opt PRIVATE Rocq::RocqPipelines)

# `pip install lit` gives that program.
set(LIT lit CACHE STRING "LLVM's test runner")
configure_file(test/lit.site.cfg.py.in test/lit.site.cfg.py @ONLY)
add_custom_target(check COMMAND "${LIT}" -sv test DEPENDS custom-opt USES_TERMINAL VERBATIM)
