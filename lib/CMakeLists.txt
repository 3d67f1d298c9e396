add_subdirectory(Numerics)
