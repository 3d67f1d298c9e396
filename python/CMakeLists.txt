find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(pybind11 CONFIG QUIET HINTS "${pybind11_hint}")
if(NOT pybind11_FOUND)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no pybind11. Install it, set "
    "Python_EXECUTABLE to a Python that has it, or set ROCQ_PYTHON=OFF.")
endif()
set(Python_EXECUTABLE "${Python_EXECUTABLE}" PARENT_SCOPE)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
pybind11_add_module(_rocq NO_EXTRAS ${bindings})
rocq_configure_target(_rocq)
get_property(libraries GLOBAL PROPERTY ROCQ_LIBRARIES)
target_link_libraries(_rocq PRIVATE ${libraries})
target_compile_options(_rocq PRIVATE -O1)
# Triton, IREE and PyTorch bring their own LLVM: export nothing they could bind.
target_link_options(_rocq PRIVATE LINKER:--exclude-libs,ALL)

# build/python/rocq is the package: links to the sources, and the extension.
set(package "${CMAKE_CURRENT_BINARY_DIR}/rocq")
set_target_properties(_rocq PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/rocq" rocq/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/rocq/${entry}" "${package}/${entry}" SYMBOLIC)
endforeach()

add_custom_target(rocq-python ALL DEPENDS _rocq)

foreach(program IN ITEMS iree run)
  configure_file(program.in "${PROJECT_BINARY_DIR}/bin/rocq-${program}" @ONLY)
endforeach()
