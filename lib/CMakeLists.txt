add_subdirectory(Numerics)
add_subdirectory(CodeObject)
add_subdirectory(Dialect/Plan)
