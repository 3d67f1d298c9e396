# Every folder with ODS files generates its own headers.
file(GLOB_RECURSE lists CONFIGURE_DEPENDS "*/CMakeLists.txt")
foreach(list IN LISTS lists)
  get_filename_component(folder "${list}" DIRECTORY)
  if(NOT folder STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    add_subdirectory("${folder}")
  endif()
endforeach()
