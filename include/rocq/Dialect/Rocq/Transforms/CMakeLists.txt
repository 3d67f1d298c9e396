rocq_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Rocq")
rocq_tablegen(TilingPasses.td TilingPasses.h.inc "-gen-pass-decls -name Tiling")
