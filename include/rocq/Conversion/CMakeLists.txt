rocq_tablegen(HsacoPasses.td HsacoPasses.h.inc "-gen-pass-decls -name Hsaco")
rocq_tablegen(KernelPasses.td KernelPasses.h.inc "-gen-pass-decls -name Kernel")
rocq_tablegen(LinalgPasses.td LinalgPasses.h.inc "-gen-pass-decls -name RocqLinalg")
