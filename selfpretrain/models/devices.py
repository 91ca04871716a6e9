"""Choose the device that runs a network, give each type of device its defaults, and measure its speed."""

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

# The probe times a block of this width, and doubles its tokens until a pass takes this long or has this many.
PROBE_WIDTH, PROBE_SECONDS, MOST_PROBE_TOKENS = 384, 0.005, 2**17
SHARE_OF_PROBE = 0.7  # the share of the probe's speed that a whole encoder reaches, given attention and padding


@dataclass(frozen=True)
class DeviceDefaults:
    """Every setting that depends on the device. Tests run the scripts on a CPU with those of `cuda_defaults`."""

    loader_workers: int = 0  # they build the next batches while a step runs
    pin_memory: bool = False
    tf32: bool = False
    bf16: bool = False
    fused_kernels: bool = False  # torch's own attention and dropout, which are slow to train with on a CPU
    memory: int | None = None  # bytes, which limit the per-device batch size and so set the gradient accumulation


def cuda_defaults(memory: int, generation: int) -> DeviceDefaults:
    """Return the defaults of a CUDA card with `memory` bytes, whose major compute capability is `generation`."""
    from_ampere_on = generation >= 8
    return DeviceDefaults(
        loader_workers=1,
        pin_memory=True,
        tf32=from_ampere_on and torch.version.cuda is not None,  # it is None on ROCm
        bf16=from_ampere_on,
        fused_kernels=True,
        memory=memory,
    )


@functools.cache
def defaults_of(device_type: str) -> DeviceDefaults:
    """Return the defaults for this machine's device of that type."""
    if device_type == "cuda":
        card = torch.cuda.get_device_properties()
        return cuda_defaults(card.total_memory, card.major)
    if device_type != "cpu":
        return DeviceDefaults(fused_kernels=True)
    features = torch.cpu.get_capabilities()  # emulated bf16 is far slower than fp32
    return DeviceDefaults(bf16=bool(features.get("avx512_bf16") or features.get("amx_bf16")))


def uses_fused_kernels(tensor: torch.Tensor) -> bool:
    """Whether to use torch's own attention and dropout on this tensor, in place of our versions for a CPU."""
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
    """Set torch's number of threads. By itself, torch would ignore a container's CPU quota."""
    if (wanted := threads or min(torch.get_num_threads(), cores())) != torch.get_num_threads():
        torch.set_num_threads(wanted)


@dataclass(frozen=True)
class Speed:
    """The floating-point operations a second that an encoder reaches on a device, in inference and in training."""

    to_apply: float
    to_train: float


@functools.cache
def measured_speed(device_type: str, bf16: bool) -> Speed:
    """Measure a device by timing one feed-forward block. Training may be in bf16, and inference is always in fp32."""
    with torch.random.fork_rng(devices=[]):  # building it must not move a run's random numbers
        block = nn.Sequential(
            nn.Linear(PROBE_WIDTH, 4 * PROBE_WIDTH), nn.GELU(), nn.Linear(4 * PROBE_WIDTH, PROBE_WIDTH)
        )
    block.to(device_type)
    weights = sum(weight.numel() for weight in block.parameters())

    def seconds_for(tokens: int, trains: bool) -> float:
        states = torch.ones(tokens, PROBE_WIDTH, device=device_type, requires_grad=True)
        started = time.perf_counter()
        with torch.set_grad_enabled(trains), torch.autocast(device_type, torch.bfloat16, bf16 and trains):
            with fastest_products(device_type):
                total = block(states).float().sum()
        if trains:
            total = torch.autograd.grad(total, [states, *block.parameters()])[0].sum()
        total.item()  # which waits for the device
        return time.perf_counter() - started

    def tokens_a_second(trains: bool) -> float:
        tokens = 256
        while True:
            seconds = min(seconds_for(tokens, trains) for _ in range(4))
            if seconds >= PROBE_SECONDS or tokens >= MOST_PROBE_TOKENS:
                return SHARE_OF_PROBE * tokens / seconds
            tokens *= 2

    # A weight takes two operations a token in inference, and six in training.
    return Speed(2 * weights * tokens_a_second(False), 6 * weights * tokens_a_second(True))
