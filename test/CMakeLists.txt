configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

add_library(rocq_stand_in_hip MODULE
  Runtime/Inputs/StandInHip.cpp Runtime/Inputs/StandInStreams.cpp)
rocq_configure_target(rocq_stand_in_hip)
target_link_libraries(rocq_stand_in_hip PRIVATE RocqRuntime)
target_compile_options(rocq_stand_in_hip PRIVATE -O0)
target_link_options(rocq_stand_in_hip PRIVATE LINKER:--exclude-libs,ALL)

add_executable(rocq_call_from_c Runtime/Inputs/call.c)
target_include_directories(rocq_call_from_c PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_compile_options(rocq_call_from_c PRIVATE -std=c99 -pedantic -Wall -Werror)
target_link_libraries(rocq_call_from_c PRIVATE rocq_runtime)
set_target_properties(rocq_call_from_c PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(rocq-run-on-threads EXCLUDE_FROM_ALL Threads/RunOnThreads.cpp)
rocq_configure_target(rocq-run-on-threads)
target_link_libraries(rocq-run-on-threads PRIVATE RocqRuntime)

add_subdirectory(Fuzz)

find_package(GTest REQUIRED)
add_executable(rocq-unit-tests EXCLUDE_FROM_ALL Layout/BanksTest.cpp Layout/LayoutTest.cpp)
rocq_configure_target(rocq-unit-tests)
target_link_libraries(rocq-unit-tests PRIVATE RocqLayout GTest::gtest_main)
target_compile_options(rocq-unit-tests PRIVATE -O0)
add_executable(rocq-pipeline-tests EXCLUDE_FROM_ALL
  Pipelines/ExtensionTest.cpp Pipelines/ReleasedNames.cpp)
rocq_configure_target(rocq-pipeline-tests MLIR)
target_link_libraries(rocq-pipeline-tests PRIVATE RocqPipelines GTest::gtest_main)
add_custom_target(check-rocq-unit
  COMMAND rocq-unit-tests --gtest_brief=1
  # A compile that recovers from a crash frees nothing, and the launcher allows that.
  COMMAND ${ROCQ_TEST_LAUNCHER} $<TARGET_FILE:rocq-pipeline-tests> --gtest_brief=1
  USES_TERMINAL VERBATIM)

get_property(tools GLOBAL PROPERTY ROCQ_TOOLS)
add_custom_target(check-rocq-lit
  COMMAND ${ROCQ_TEST_LAUNCHER} "${Python_EXECUTABLE}" -c "from lit.main import main; main()"
          -sv "${CMAKE_CURRENT_BINARY_DIR}"
  DEPENDS ${tools} rocq-python rocq_stand_in_hip rocq_call_from_c
  USES_TERMINAL VERBATIM)

# conftest.py takes the programs and the package from ROCQ_BUILD_DIR.
add_custom_target(check-rocq
  COMMAND "${CMAKE_COMMAND}" -E env "ROCQ_BUILD_DIR=${PROJECT_BINARY_DIR}"
          ${ROCQ_TEST_LAUNCHER} "${Python_EXECUTABLE}" -m pytest -q -n auto -m "not flows"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  DEPENDS check-rocq-lit check-rocq-unit
  USES_TERMINAL VERBATIM)
