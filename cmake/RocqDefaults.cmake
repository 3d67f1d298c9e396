# Choices that must be made before project(), unless the user has made them.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(ROCQ_CLANG clang-22)
  find_program(ROCQ_CLANGXX clang++-22)
  if(ROCQ_CLANG AND ROCQ_CLANGXX)
    set(CMAKE_C_COMPILER "${ROCQ_CLANG}")
    set(CMAKE_CXX_COMPILER "${ROCQ_CLANGXX}")
  endif()
endif()

if(NOT Python_EXECUTABLE AND EXISTS "${CMAKE_SOURCE_DIR}/.venv/bin/python")
  set(Python_EXECUTABLE "${CMAKE_SOURCE_DIR}/.venv/bin/python")
endif()
