rocq_tablegen(PlanOps.td
  PlanDialect.h.inc "-gen-dialect-decls -dialect=rocq_plan"
  PlanDialect.cpp.inc "-gen-dialect-defs -dialect=rocq_plan"
  PlanAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=rocq_plan"
  PlanAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=rocq_plan"
  PlanTypes.h.inc "-gen-typedef-decls -typedefs-dialect=rocq_plan"
  PlanTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=rocq_plan"
  PlanOps.h.inc -gen-op-decls
  PlanOps.cpp.inc -gen-op-defs)
