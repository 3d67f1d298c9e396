rocq_tablegen(TileOps.td
  TileDialect.h.inc "-gen-dialect-decls -dialect=rocq_tile"
  TileDialect.cpp.inc "-gen-dialect-defs -dialect=rocq_tile"
  TileAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=rocq_tile"
  TileAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=rocq_tile"
  TileOps.h.inc -gen-op-decls
  TileOps.cpp.inc -gen-op-defs)
