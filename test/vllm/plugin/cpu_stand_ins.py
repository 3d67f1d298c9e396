"""The platform, and Python for the C++ ops that only vLLM's CPU build has. Sampling is greedy."""

import torch
from vllm.platforms.cpu import CpuPlatform


def _spans(requests, starts):
    return zip(requests.tolist(), starts[:-1].tolist(), starts[1:].tolist(), strict=False)


def gather_block_table_cpu(table, output, requests, blocks, padded):
    output[:padded] = 0
    output[: len(requests)] = table[requests.long()]


def compute_slot_mapping_cpu(table, slots, requests, starts, positions, size, enabled, padding):
    slots.fill_(padding)
    for request, first, end in _spans(requests, starts) if enabled else ():
        own = positions[first:end]
        slots[first:end] = table[request, own // size] * size + own % size


def prepare_prefill_inputs_cpu(ids, following, requests, starts, tokens, prompts, computed):
    for request, first, end in _spans(requests, starts):
        done = int(computed[request])
        if done < prompts[request]:
            ids[first:end] = tokens[request, done : done + end - first]
            if done + end - first < prompts[request]:
                following[..., request] = tokens[request, done + end - first]


def prepare_pos_seq_lens_cpu(requests, starts, computed, positions, lengths):
    lengths.zero_()
    for row, (request, first, end) in enumerate(_spans(requests, starts)):
        lengths[row] = computed[request] + end - first
        positions[first:end] = torch.arange(end - first) + computed[request]


def combine_sampled_and_draft_tokens_cpu(ids, requests, sampled, starts, lengths, prompts, *_):
    for row, (request, _, end) in enumerate(_spans(requests, starts)):
        if lengths[row] > prompts[request]:
            ids[end - 1] = sampled[request].item()
    return starts[1 : len(requests) + 1].long() - 1


def post_update_cpu(requests, computed, last, _, sampled, counts, rejected, starts, tokens, total):
    for row, (request, first, end) in enumerate(_spans(requests, starts)):
        if counts[row]:
            last[request] = tokens[request, total[request]] = sampled[row, 0]
            total[request] += 1
        computed[request] += end - first - rejected[row]


def gumbel_sample_cpu(logits, *_):
    return logits.argmax(-1)


class Platform(CpuPlatform):
    @classmethod
    def uses_standalone_cpu_model_runner(cls):
        return True

    @classmethod
    def check_and_update_config(cls, config):
        config.parallel_config.worker_cls = "vllm.v1.worker.cpu_worker.CPUWorker"
        config.scheduler_config.async_scheduling = False
        config.compilation_config.custom_ops = ["none"]
        config.compilation_config.cudagraph_capture_sizes = []
        config.kernel_config.enable_jit_warmup = False

    @classmethod
    def import_kernels(cls):
        if not hasattr(torch.ops._C, "init_cpu_memory_env"):
            for name, function in OPS.items():
                setattr(torch.ops._C, name, function)

    @classmethod
    def get_attn_backend_cls(cls, selected_backend, *_, **__):
        return selected_backend.get_path()

    @classmethod
    def get_device_communicator_cls(cls):
        return (
            "vllm.distributed.device_communicators.base_device_communicator.DeviceCommunicatorBase"
        )


OPS = {name: each for name, each in globals().items() if name.endswith("_cpu")}
OPS["init_cpu_memory_env"] = lambda *_: None
