# The command-line programs.
rocq_add_tool(rocq-compile rocq-compile/rocq-compile.cpp LINK RocqPipelines)
set_source_files_properties(rocq-compile/rocq-compile.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS "ROCQ_VERSION=\"${PROJECT_VERSION}\"")
rocq_add_tool(rocq-lsp-server rocq-lsp-server/rocq-lsp-server.cpp LINK RocqPipelines)
rocq_add_tool(rocq-opt rocq-opt/rocq-opt.cpp LINK RocqPipelines)
