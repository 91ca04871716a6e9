"""Which device runs a network, what each type of device gets by default, and how fast it is."""

import contextlib
import functools
import time
from dataclasses import dataclass
from typing import get_args

import torch
from torch import nn

from selfpretrain.config.schema import Device
from selfpretrain.errors import InputError
from selfpretrain.models.onednn import fastest_products
from selfpretrain_runtime.threads import cores

PROBE_WIDTH, PROBE_SECONDS, MOST_PROBE_TOKENS = 384, 0.005, 2**17
SHARE_OF_PROBE = 0.7  # of the probe's speed, that a whole encoder reaches with its attention and its padding


@dataclass(frozen=True)
class DeviceDefaults:
    """All that depends on the device. The tests run the scripts on a CPU with the values of `cuda_defaults`."""

    loader_workers: int = 0
    pin_memory: bool = False
    tf32: bool = False
    bf16: bool = False
    fused_kernels: bool = False  # torch's own attention and dropout, which are slow to train with on a CPU
    memory: int | None = None  # bytes, which set the rows of a pass and so the accumulation


def cuda_defaults(memory: int, generation: int) -> DeviceDefaults:
    """Return what a CUDA machine gets. A worker builds the next batches in pinned memory while the step runs."""
    from_ampere_on = generation >= 8
    return DeviceDefaults(
        loader_workers=1,
        pin_memory=True,
        tf32=from_ampere_on and torch.version.cuda is not None,
        bf16=from_ampere_on,
        fused_kernels=True,
        memory=memory,
    )


@functools.cache
def defaults_of(device_type: str) -> DeviceDefaults:
    if device_type == "cuda":
        card = torch.cuda.get_device_properties()
        return cuda_defaults(card.total_memory, card.major)
    if device_type != "cpu":
        return DeviceDefaults(fused_kernels=True)
    features = torch.cpu.get_capabilities()  # emulated bf16 is far slower than fp32
    return DeviceDefaults(bf16=bool(features.get("avx512_bf16") or features.get("amx_bf16")))


def uses_fused_kernels(tensor: torch.Tensor) -> bool:
    return torch.compiler.is_compiling() or defaults_of(tensor.device.type).fused_kernels


def pick_device(asked: str | None) -> str:
    """Return the type of device to run on: the one that was asked for, or else the machine's accelerator."""
    if asked == "cpu":  # even asking torch about CUDA would spoil it for a forked process
        return asked
    if asked and asked not in get_args(Device):
        raise InputError(f"--device must be one of {', '.join(get_args(Device))}, not {asked}.")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    found = accelerator.type if accelerator else "cpu"
    if asked and asked != found:
        raise InputError(f"--device: torch {torch.__version__} sees no {asked} device here. Pass --device {found}.")
    return found


def use_threads(threads: int | None) -> None:
    """Set torch's threads for this process. By itself, it would ignore a container's CPU quota."""
    if (wanted := threads or min(torch.get_num_threads(), cores())) != torch.get_num_threads():
        torch.set_num_threads(wanted)


@dataclass(frozen=True)
class Speed:
    """Operations a second that an encoder gets of a device."""

    to_apply: float
    to_train: float


@functools.cache
def measured_speed(device_type: str, bf16: bool) -> Speed:
    """Time an encoder's feed-forward block. Training may be in bf16, and applying is always in fp32."""
    with torch.random.fork_rng([]):
        block = nn.Sequential(
            nn.Linear(PROBE_WIDTH, 4 * PROBE_WIDTH), nn.GELU(), nn.Linear(4 * PROBE_WIDTH, PROBE_WIDTH)
        )
    block.to(device_type)
    weights = sum(weight.numel() for weight in block.parameters())

    def seconds_for(tokens: int, trains: bool) -> float:
        states, started = torch.ones(tokens, PROBE_WIDTH, device=device_type, requires_grad=True), time.perf_counter()
        with torch.set_grad_enabled(trains), torch.autocast(device_type, torch.bfloat16, bf16 and trains):
            with contextlib.nullcontext() if trains else fastest_products(device_type):
                total = block(states).float().sum()
        if trains:
            total = torch.autograd.grad(total, [states, *block.parameters()])[0].sum()
        total.item()  # which waits for the device
        return time.perf_counter() - started

    def tokens_a_second(trains: bool) -> float:
        tokens = 256
        while (
            seconds := min(seconds_for(tokens, trains) for _ in range(4))
        ) < PROBE_SECONDS and tokens < MOST_PROBE_TOKENS:
            tokens *= 2
        return SHARE_OF_PROBE * tokens / seconds

    # A weight takes two operations a token to apply, and six to train.
    return Speed(2 * weights * tokens_a_second(False), 6 * weights * tokens_a_second(True))
