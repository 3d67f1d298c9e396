rocq_tablegen(KernelPasses.td KernelPasses.h.inc "-gen-pass-decls -name Kernel")
