# The command-line programs.
add_library(RocqToolSupport STATIC Support/Files.cpp)
rocq_configure_target(RocqToolSupport)
target_link_libraries(RocqToolSupport PUBLIC RocqPipelines)

rocq_add_tool(rocq-compile rocq-compile/rocq-compile.cpp LINK RocqToolSupport)
set_source_files_properties(rocq-compile/rocq-compile.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS "ROCQ_VERSION=\"${PROJECT_VERSION}\"")
rocq_add_tool(rocq-lsp-server rocq-lsp-server/rocq-lsp-server.cpp LINK RocqPipelines)
rocq_add_tool(rocq-opt rocq-opt/rocq-opt.cpp LINK RocqToolSupport)

# For the stock mlir-opt.
add_library(RocqPlugin MODULE rocq-plugin/RocqPlugin.cpp)
set_target_properties(RocqPlugin PROPERTIES PREFIX "")
target_link_libraries(RocqPlugin PRIVATE RocqPipelines)
rocq_configure_target(RocqPlugin MLIR)
set_property(GLOBAL APPEND PROPERTY ROCQ_TOOLS RocqPlugin)
