"""Muon for the encoder's matrices and fused AdamW for the rest, as one optimizer.

torch.optim.Muon always iterates in bf16, which is a hundred times slower than fp32 on a CPU without bf16
instructions, and it takes one matrix at a time. The update here is the same, with `match_rms_adamw` scaling.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from selfpretrain.models import devices

MOMENTUM = 0.95
COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # of the quintic Newton-Schulz iteration (Jordan et al., 2024)
ITERATIONS = 5
WIDE = 3  # once a matrix is this many times as wide as tall, iterating on its Gram matrix is faster


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a stack of matrices, each no taller than wide, with their singular values moved close to 1."""
    a, b, c = COEFFICIENTS
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(dtype)
    is_precise = dtype == torch.float32 and x.is_cpu  # a GPU may round to TF32
    if is_precise and x.shape[2] >= WIDE * x.shape[1]:
        return all_iterations(x @ x.mT) @ x
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def all_iterations(gram: Tensor) -> Tensor:
    """Return the one square matrix that does all the iterations. It magnifies rounding, and so needs full fp32."""
    product = factor = one_iteration(gram)
    for _ in range(ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = one_iteration(gram)
        product = factor @ product
    return product


def one_iteration(gram: Tensor) -> Tensor:
    """Return the square factor by which one iteration multiplies a matrix that has this Gram matrix."""
    a, b, c = COEFFICIENTS
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor


class MuonWithAdamW(torch.optim.AdamW):
    """An AdamW whose parameter groups take Muon's update instead if they are marked `muon`."""

    def __init__(self, groups: list[dict[str, Any]], iteration_dtype: torch.dtype, **adamw: Any) -> None:
        super().__init__(groups, fused=True, **adamw)
        self.iteration_dtype = iteration_dtype
        # A fused step would otherwise be handed fp16 gradients that are still scaled.
        self._step_supports_amp_scaling = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        for values in state["state"].values():
            values.setdefault("step", torch.zeros(()))  # Adam expects one for every parameter that has state
        super().__setstate__(state)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        groups = self.param_groups
        for group in groups:
            if group.get("muon"):
                self.muon_step(group)
        self.param_groups = [group for group in groups if not group.get("muon")]
        try:
            super().step()
        finally:
            self.param_groups = groups

    def muon_step(self, group: dict[str, Any]) -> None:
        """Update one group by its orthogonalised Nesterov momentum. Matrices of one shape are done together."""
        by_shape: dict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            update = weight.grad.lerp(momentum, MOMENTUM)
            pair = (weight.T, update.T) if weight.shape[0] > weight.shape[1] else (weight, update)
            by_shape[pair[0].shape].append(pair)
        for shape, pairs in by_shape.items():
            updates = orthogonalise(torch.stack([update for _, update in pairs]), self.iteration_dtype)
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update, alpha=-group["lr"] * 0.2 * max(shape) ** 0.5)  # the size of an AdamW update


def muon_for(model: Any, args: Any, decayed_names: set[str]) -> MuonWithAdamW:
    """Return Muon for the matrices inside the model's layers, and AdamW for the rest, as TrainingArguments say."""
    weights_by_group: dict[tuple[bool, bool], list[Tensor]] = defaultdict(list)
    for name, weight in model.named_parameters():
        is_layer_matrix = weight.ndim == 2 and (".layer." in name or ".layers." in name)
        weights_by_group[is_layer_matrix, name in decayed_names].append(weight)
    groups = [
        {"params": weights, "muon": is_layer_matrix, "weight_decay": args.weight_decay if is_decayed else 0.0}
        for (is_layer_matrix, is_decayed), weights in weights_by_group.items()
    ]
    dtype = torch.bfloat16 if args.bf16 and devices.defaults_of(args.device.type).bf16 else torch.float32
    betas = (args.adam_beta1, args.adam_beta2)
    return MuonWithAdamW(groups, dtype, lr=args.learning_rate, betas=betas, eps=args.adam_epsilon)
