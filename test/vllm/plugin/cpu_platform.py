"""Lets vLLM's CUDA wheel run on the CPU. The engine, scheduler, loader and layers are vLLM's."""


def activate():
    return "cpu_stand_ins.Platform"
