"""Send torch's fp32 matrix products through oneDNN on the CPUs where its default, MKL, is slow."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

MIN_MULTIPLICATIONS = 2**24  # for fewer, oneDNN takes longer to set itself up than it saves


@functools.cache
def is_faster() -> bool:
    """Whether this is an AMD core with AVX-512, which MKL leaves unused there.

    No timing decides it, as a resumed run must round as it did before.
    """
    features = torch.cpu.get_capabilities()
    is_amd = features.get("sse4a")  # no other maker's cores have these instructions
    return bool(is_amd and features.get("avx512_f") and torch.backends.mkldnn.is_available())


def product(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `F.linear` with oneDNN, without gradients."""
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")  # with no fused activation


class Linear(torch.autograd.Function):
    """`F.linear`, with the products of both passes in oneDNN."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(states, weight)
        return product(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, weight = context.saved_tensors
        by_token, (for_states, for_weight, for_bias) = gradient.flatten(0, -2), context.needs_input_grad
        return (
            product(gradient, weight.T) if for_states else None,
            product(by_token.T, states.flatten(0, -2).T) if for_weight else None,
            by_token.sum(0) if for_bias else None,
        )


class OneDnnMode(TorchFunctionMode):
    """While it is active, every large `F.linear` in fp32 goes through oneDNN."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.linear and not kwargs and not torch.is_autocast_enabled("cpu"):
            states, weight = args[:2]
            is_large = states.ndim > 1 and states.numel() * len(weight) >= MIN_MULTIPLICATIONS
            if is_large and states.dtype == torch.float32:
                return Linear.apply(states, weight, args[2] if len(args) > 2 else None)
        return function(*args, **kwargs or {})


def fastest_products(device_type: str) -> contextlib.AbstractContextManager[Any]:
    """Return a context for a forward pass in fp32, which uses oneDNN if that pays on this device."""
    return OneDnnMode() if device_type == "cpu" and is_faster() else contextlib.nullcontext()
