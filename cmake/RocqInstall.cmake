# `cmake --install` gives the C++ package. The component Wheel gives the native
# part of the Python package, with LLVM and all else that it loads.

include(CMakePackageConfigHelpers)

get_property(libraries GLOBAL PROPERTY ROCQ_LIBRARIES)
get_property(tools GLOBAL PROPERTY ROCQ_TOOLS)
set(programs rocq-compile rocq-lsp-server rocq-opt)
set_target_properties(${tools} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;${LLVM_LIBRARY_DIR}")

install(TARGETS ${libraries} ${tools} EXPORT Rocq
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib
  INCLUDES DESTINATION include)
install(DIRECTORY include/ "${PROJECT_BINARY_DIR}/include/" DESTINATION include
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)
install(EXPORT Rocq FILE RocqTargets.cmake NAMESPACE Rocq:: DESTINATION lib/cmake/rocq)
configure_file(cmake/RocqConfig.cmake.in RocqConfig.cmake @ONLY)
write_basic_package_version_file(RocqConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/RocqConfig.cmake" "${PROJECT_BINARY_DIR}/RocqConfigVersion.cmake"
  DESTINATION lib/cmake/rocq)

if(NOT ROCQ_PYTHON)
  return()
endif()

set(wheel COMPONENT Wheel EXCLUDE_FROM_ALL)
set_target_properties(_rocq PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
foreach(target IN ITEMS _rocq ${programs})
  # Unlike RUNPATH, RPATH also holds for what the bundled libraries load.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
install(TARGETS _rocq LIBRARY DESTINATION rocq ${wheel})
install(TARGETS ${programs} RUNTIME DESTINATION rocq/bin ${wheel})
# A wheel holds no links, so each library is copied under the name it is loaded by.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "$<TARGET_FILE:rocq-compile>"
    RESOLVED_DEPENDENCIES_VAR loaded CONFLICTING_DEPENDENCIES_PREFIX conflicts
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+|z)\\.so")
  foreach(name IN LISTS conflicts_FILENAMES)
    list(GET conflicts_${name} 0 library)
    list(APPEND loaded "${library}")
  endforeach()
  foreach(library IN LISTS loaded)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH "${library}" library)
    file(INSTALL "${library}" DESTINATION "${CMAKE_INSTALL_PREFIX}/rocq/lib" RENAME "${name}")
  endforeach()
]] ${wheel})
