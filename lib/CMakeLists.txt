add_subdirectory(Numerics)
add_subdirectory(CodeObject)
