"""Choices that follow from the machine and leave the experiment as it is."""

import ctypes
import os
import platform
from typing import Any

import numpy as np
import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def has_accelerator() -> bool:
    return torch.accelerator.is_available()


def has_native_bf16(on_cpu: bool) -> bool:
    """Emulated bf16 is far slower than fp32."""
    if on_cpu:
        features = torch.cpu.get_capabilities()
        return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so every step would fault its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def rows_per_pass(config: Any, lengths: np.ndarray, device: torch.device, vocabulary_share: float = 0) -> int:
    """How many rows one forward pass should take, from an estimate of their fp32 activations."""
    on_gpu = device.type == "cuda"
    length = int(lengths.max() if on_gpu else np.quantile(lengths, 0.9))
    per_layer = 18 * config.hidden_size + 3 * config.num_attention_heads * length
    token_bytes = 4 * (config.num_hidden_layers * per_layer + 3 * vocabulary_share * config.vocab_size)
    if on_gpu:
        tokens = 0.5 * torch.cuda.get_device_properties(device).total_memory / token_bytes
    else:
        tokens = max(2048, 7e8 / token_bytes)  # 2,048 fill the matrix units; many more only miss the cache
    return max(1, int(tokens // length))


def describe_hardware(device: torch.device) -> dict[str, Any]:
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return {
        "device": torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else cpu
        if device.type == "cpu"
        else device.type,
        "cpu_cores": os.cpu_count(),
    }
