rocq_tablegen(TileOps.td
  TileDialect.h.inc "-gen-dialect-decls -dialect=rocq_tile"
  TileDialect.cpp.inc "-gen-dialect-defs -dialect=rocq_tile"
  TileAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=rocq_tile"
  TileAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=rocq_tile"
  TileEnums.h.inc -gen-enum-decls
  TileEnums.cpp.inc -gen-enum-defs
  TileTypes.h.inc "-gen-typedef-decls -typedefs-dialect=rocq_tile"
  TileTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=rocq_tile"
  TileOps.h.inc -gen-op-decls
  TileOps.cpp.inc -gen-op-defs)
