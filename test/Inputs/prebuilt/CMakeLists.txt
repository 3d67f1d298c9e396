# Stands in for the project when a wheel is tested, so that nothing is compiled
# twice: it has the install rules of the build under test.
cmake_minimum_required(VERSION 3.20)
project(prebuilt LANGUAGES NONE)
install(SCRIPT "$ENV{ROCQ_BUILD_DIR}/cmake_install.cmake" ALL_COMPONENTS)
