rocq_tablegen(BlockOps.td
  BlockDialect.h.inc "-gen-dialect-decls -dialect=rocq_block"
  BlockDialect.cpp.inc "-gen-dialect-defs -dialect=rocq_block"
  BlockAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=rocq_block"
  BlockAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=rocq_block"
  BlockTypes.h.inc "-gen-typedef-decls -typedefs-dialect=rocq_block"
  BlockTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=rocq_block"
  BlockOps.h.inc -gen-op-decls
  BlockOps.cpp.inc -gen-op-defs)
