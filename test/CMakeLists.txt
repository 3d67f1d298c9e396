configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

get_property(tools GLOBAL PROPERTY ROCQ_TOOLS)
add_custom_target(check-rocq-lit
  COMMAND "${Python_EXECUTABLE}" -c "from lit.main import main; main()" -sv
          "${CMAKE_CURRENT_BINARY_DIR}"
  DEPENDS ${tools} rocq-python
  USES_TERMINAL VERBATIM)

# conftest.py takes the programs and the package from ROCQ_BUILD_DIR.
add_custom_target(check-rocq
  COMMAND "${CMAKE_COMMAND}" -E env "ROCQ_BUILD_DIR=${PROJECT_BINARY_DIR}"
          "${Python_EXECUTABLE}" -m pytest -q -n auto -m "not flows"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  DEPENDS check-rocq-lit
  USES_TERMINAL VERBATIM)
