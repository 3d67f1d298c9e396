add_subdirectory(Numerics)
add_subdirectory(Target)
add_subdirectory(CodeObject)
add_subdirectory(Dialect/Plan)
