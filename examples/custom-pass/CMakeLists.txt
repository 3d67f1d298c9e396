# A pass of your own on an installed rocq. docs/install.md says how to build it.
cmake_minimum_required(VERSION 3.20)
project(custom-pass LANGUAGES C CXX)

find_package(Rocq 0.1 REQUIRED)

add_executable(custom-opt custom-opt.cpp)
target_link_libraries(custom-opt PRIVATE Rocq::RocqPipelines)
