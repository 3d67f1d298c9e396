rocq_tablegen(RocqBase.td
  RocqDialect.h.inc -gen-dialect-decls
  RocqDialect.cpp.inc -gen-dialect-defs
  RocqAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=rocq"
  RocqAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=rocq"
  RocqTypes.h.inc "-gen-typedef-decls -typedefs-dialect=rocq"
  RocqTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=rocq")
rocq_tablegen(RocqOps.td
  RocqInterfaces.h.inc -gen-op-interface-decls
  RocqInterfaces.cpp.inc -gen-op-interface-defs
  RocqOps.h.inc -gen-op-decls
  RocqOps.cpp.inc -gen-op-defs)
rocq_tablegen(CollectiveOps.td
  CollectiveInterfaces.h.inc -gen-op-interface-decls
  CollectiveInterfaces.cpp.inc -gen-op-interface-defs
  CollectiveOps.h.inc -gen-op-decls
  CollectiveOps.cpp.inc -gen-op-defs)
rocq_tablegen(CheckOps.td
  CheckEnums.h.inc -gen-enum-decls
  CheckEnums.cpp.inc -gen-enum-defs
  CheckOps.h.inc -gen-op-decls
  CheckOps.cpp.inc -gen-op-defs)
rocq_tablegen(ScatterOps.td
  ScatterOps.h.inc -gen-op-decls
  ScatterOps.cpp.inc -gen-op-defs)
rocq_tablegen(RoutingOps.td
  RoutingOps.h.inc -gen-op-decls
  RoutingOps.cpp.inc -gen-op-defs)
rocq_tablegen(AttentionOps.td
  AttentionInterfaces.h.inc -gen-op-interface-decls
  AttentionInterfaces.cpp.inc -gen-op-interface-defs
  AttentionOps.h.inc -gen-op-decls
  AttentionOps.cpp.inc -gen-op-defs)
