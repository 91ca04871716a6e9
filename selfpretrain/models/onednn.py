"""Send a CPU's fp32 matrix products through oneDNN, where that is faster, as on recent AMD cores."""

import contextlib
import functools
import timeit
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

PROBE_TOKENS, PROBE_WIDTH = 256, 384
MIN_SPEEDUP = 1.3  # over torch's default product
MIN_MULTIPLICATIONS = 2**24  # for fewer, oneDNN takes longer to set itself up than it saves


def linear(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `F.linear` with oneDNN. It has no backward pass."""
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")  # with no fused activation


@functools.cache
def is_faster() -> bool:
    """Time one product both ways, and return whether oneDNN is clearly faster on this CPU."""
    if not torch.backends.mkldnn.is_available():
        return False
    states, weight = torch.ones(PROBE_TOKENS, PROBE_WIDTH), torch.ones(PROBE_WIDTH, PROBE_WIDTH)
    default, onednn = (
        min(timeit.repeat(functools.partial(product, states, weight), number=1)) for product in (F.linear, linear)
    )
    return default > MIN_SPEEDUP * onednn


class OneDnnMode(TorchFunctionMode):
    """While it is active, every large `F.linear` goes through oneDNN."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # For `F.linear`, `args` begins with the states and the weight.
        if function is F.linear and not kwargs and args[0].numel() * len(args[1]) >= MIN_MULTIPLICATIONS:
            return linear(*args)
        return function(*args, **kwargs or {})


def fastest_products(device_type: str) -> contextlib.AbstractContextManager[Any]:
    """Return a context for fp32 inference, which uses oneDNN if that pays on this device. It gives no gradients."""
    applies = device_type == "cpu" and not torch.is_autocast_enabled("cpu") and is_faster()
    return OneDnnMode() if applies else contextlib.nullcontext()
