"""Checks and choices that follow from the machine, and leave the result of a run as it is."""

import ctypes
import functools
import mmap
import os
import platform
import shutil
import subprocess
from typing import Any

import numpy as np
import torch

from selfpretrain.errors import InputError
from selfpretrain.models import devices

OLDER_BUILD = "torch's cu126 build, which pytorch.org/get-started lists"


def has_accelerator() -> bool:
    return torch.accelerator.is_available()


def unseen_gpu() -> str | None:
    """Return a warning if the machine has an NVIDIA GPU that this torch cannot use, and that was not hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if has_accelerator() or hidden or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    if listed.returncode or not listed.stdout.strip():
        return None
    name, _, driver = listed.stdout.splitlines()[0].rpartition(", ")
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
    return (
        f"This run uses the CPU: torch is built for {build}, and does not see the {name} (driver {driver}). "
        f"CUDA 13 builds need driver 580 or later; for an older one, install {OLDER_BUILD}."
    )


def check_kernels() -> None:
    """Refuse a GPU that is too old for this torch. CUDA 13 builds see a V100, and then fail at its first kernel."""
    if not (torch.version.cuda and torch.cuda.is_available()):
        return
    major, minor = torch.cuda.get_device_capability()
    built = [int(name.partition("_")[2].rstrip("af")) for name in torch.cuda.get_arch_list()]  # such as sm_90a
    if 10 * major + minor < min(built, default=0):
        raise InputError(
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()}. "
            f"Install {OLDER_BUILD}, or pass --device cpu."
        )


def rows_per_pass(config: Any, lengths: np.ndarray, device: torch.device, vocabulary_share: float = 0) -> int:
    """Return how many rows one forward pass should take, from an estimate of their fp32 activations.

    A GPU may use half of its memory. On a CPU, a pass should be large enough to be fast, and still fit the cache.
    """
    memory = devices.defaults_of(device.type).memory  # known only for CUDA
    length = int(lengths.max() if memory else np.quantile(lengths, 0.9))
    # Roughly the numbers that a layer keeps for each token: copies of its state, and of its attention scores.
    per_layer = 18 * config.hidden_size + 3 * getattr(config, "num_attention_heads", 0) * length
    token_bytes = 4 * (config.num_hidden_layers * per_layer + 3 * vocabulary_share * config.vocab_size)
    if memory:
        tokens = 0.5 * memory / token_bytes
    else:
        tokens = max(2048, 7e8 / token_bytes)  # 2,048 fill the matrix units; past 700 MB, more only miss the cache
    return max(1, int(tokens // length))


def describe_hardware(device: torch.device) -> dict[str, Any]:
    """Return the device's name and the number of cores, for a run's result."""
    name = device.type
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif device.type == "cpu":
        name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return {"device": name, "cpu_cores": os.cpu_count()}


M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # the numbers of two options of glibc's mallopt
HUGE_PAGE, RESERVE = 2**21, 2**31 - 2**26  # just under the most that glibc can be told to keep


@functools.cache
def tune_allocator() -> None:
    """Keep freed memory in the process, and on huge pages where the kernel grants them. Only glibc is tuned."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.malloc.restype = ctypes.c_void_p
    # Untouched, the block costs no memory. Once freed it is the heap that tensors are cut from.
    if hasattr(mmap, "MADV_HUGEPAGE") and (block := libc.malloc(ctypes.c_size_t(RESERVE))):
        aligned = ctypes.c_void_p(block + -block % HUGE_PAGE)
        libc.madvise(aligned, ctypes.c_size_t(RESERVE - HUGE_PAGE), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
