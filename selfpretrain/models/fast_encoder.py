"""A faster forward pass over the stock layers of BERT, RoBERTa and ELECTRA. `use_fast_layers` switches it on.

It fuses the query, key and value projections, draws cheaper dropout masks on a CPU, and computes the last layer only at
the positions that the head reads. The weights keep their names, so a saved model is a stock one.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from selfpretrain.models.devices import uses_fused_kernels
from selfpretrain.models.dropout import add_dropout, keep_mask

BERT_LIKE = ("bert", "roberta", "xlm-roberta", "electra")  # model types whose layers are exactly BERT's


def pick(hidden: Tensor, positions: Tensor) -> Tensor:
    """Gather `hidden`, [rows, length, width], at `positions`, [rows, k]. The result is [rows, k, width]."""
    rows, length, width = hidden.shape
    flat = positions + length * torch.arange(rows, device=positions.device)[:, None]
    return hidden.reshape(-1, width).index_select(0, flat.reshape(-1)).view(rows, -1, width)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, dropout_p: float) -> Tensor:
    """Return scaled dot-product attention, [rows, heads, queries, head size].

    `key` and `value` are [rows, heads, length, head size]. `bias` is the additive padding mask, [rows, 1, 1, length].
    """
    bias = None if bias is None else bias.to(query.dtype)
    if uses_fused_kernels(query) or not query.requires_grad:
        return F.scaled_dot_product_attention(query, key, value, attn_mask=bias, dropout_p=dropout_p)
    # The CPU's fused kernel has no dropout and a slow backward pass.
    rows, heads, length, size = query.shape
    query, key, value = (part.reshape(rows * heads, -1, size) for part in (query, key, value))
    scores = torch.bmm(query * size**-0.5, key.transpose(1, 2))
    if bias is not None:
        scores += bias.expand(rows, heads, 1, -1).reshape(rows * heads, 1, -1)
    weights = scores.softmax(-1)
    if dropout_p:
        mask, scale = keep_mask(weights, dropout_p)
        weights, value = weights * mask, value * scale
    return torch.bmm(weights, value).view(rows, heads, length, size)


def project_qkv(attention: Any, selected: Tensor, hidden: Tensor) -> tuple[Tensor, ...]:
    """Return the queries of `selected` and the keys and values of `hidden`, by one fused product if possible.

    A replaced layer is called as it is. So is one under ZeRO-3, which gathers a weight only for its module's call.
    """
    parts = (attention.query, attention.key, attention.value)
    if selected is not hidden or any(type(part) is not nn.Linear or hasattr(part.weight, "ds_id") for part in parts):
        return attention.query(selected), attention.key(hidden), attention.value(hidden)
    weight, bias = torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts])
    return F.linear(hidden, weight, bias).chunk(3, -1)


def run_layer(layer: Any, hidden: Tensor, bias: Tensor | None, positions: Tensor | None) -> Tensor:
    """Run one post-LayerNorm Transformer block on `hidden`, [rows, length, width].

    With `positions`, [rows, k], only those tokens are computed, as [rows, k, width]. They still attend to all.
    """
    attention, merge, output = layer.attention.self, layer.attention.output, layer.output
    selected = hidden if positions is None else pick(hidden, positions)

    def split_heads(projected: Tensor) -> Tensor:
        return projected.unflatten(-1, (-1, attention.attention_head_size)).transpose(1, 2)

    def probability(dropout: nn.Dropout) -> float:
        return dropout.p if dropout.training else 0.0

    query, key, value = map(split_heads, project_qkv(attention, selected, hidden))
    context = attend(query, key, value, bias, probability(attention.dropout)).transpose(1, 2).flatten(2)
    attended = merge.LayerNorm(add_dropout(selected, merge.dense(context), probability(merge.dropout)))
    feed_forward = output.dense(layer.intermediate(attended))
    return output.LayerNorm(add_dropout(attended, feed_forward, probability(output.dropout)))


class FastEncoder(nn.Module):
    """Replaces a model's `encoder`, and shares its layers. The last skips the tokens that the head does not read."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.layer, self.config, self.stock_forward = stock.layer, stock.config, type(stock).forward

    def forward(self, hidden: Tensor, attention_mask: Tensor | None = None, **options: Any) -> Any:
        positions, first_token_only = options.pop("positions", None), options.pop("first_token_only", False)
        if options.pop("stock_layers", False):
            output = self.stock_forward(self, hidden, attention_mask=attention_mask, **options)
            return pick_after_encoding(self, args=(), kwargs={"positions": positions}, output=output)
        bias = None if attention_mask is None else attention_mask[:, :, :1]  # every query has the same mask
        if bias is not None and bias.dtype == torch.bool:
            bias = torch.where(bias, 0.0, float("-inf"))
        if first_token_only:
            positions = hidden.new_zeros((len(hidden), 1), dtype=torch.long)
        for number, layer in enumerate(self.layer, 1):
            hidden = run_layer(layer, hidden, bias, positions if number == len(self.layer) else None)
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=hidden)


def choose_layers(base: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A pre-hook that falls back to the stock layers for hidden states or attentions, which only they report."""
    if any(kwargs.get(key, getattr(base.config, key)) for key in ("output_hidden_states", "output_attentions")):
        return args, kwargs | {"stock_layers": True}
    # transformers takes a mask of four dimensions as it is. It would inspect a flat one, and so wait for the GPU.
    if (mask := kwargs.get("attention_mask")) is not None and mask.ndim == 2:
        kwargs = kwargs | {"attention_mask": mask.bool()[:, None, None]}
    return args, kwargs


def is_stock(module: nn.Module) -> bool:
    """Whether a module is a library's own, with no pre-hook and no replaced `forward`."""
    from_a_library = type(module).__module__.startswith(("transformers.", "torch.", "selfpretrain.models."))
    return from_a_library and not module._forward_pre_hooks and "forward" not in vars(module)


def ask_for_first_token(model: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A pre-hook that limits the last layer to the first token, if the model's head is known to read only that.

    A head that was replaced or hooked into may read any token, so it gets them all.
    """
    base = model.base_model
    heads = [part for part in (*model.children(), getattr(base, "pooler", None)) if part not in (base, None)]
    is_unchanged = all(is_stock(part) for head in heads for part in head.modules()) and not base._forward_hooks
    is_stock_model = type(model).__module__.startswith("transformers.")
    reads_first = getattr(model.config, "summary_type", "first") == "first"  # ELECTRA's multiple-choice head has others
    return args, kwargs | {"first_token_only": is_unchanged and is_stock_model and reads_first}


def pick_after_encoding(_: nn.Module, args: Any, kwargs: dict[str, Any], output: Any) -> Any:
    """A forward hook that gives `positions` its meaning on the stock layers, which compute every token."""
    if kwargs.get("positions") is not None:
        output.last_hidden_state = pick(output.last_hidden_state, kwargs["positions"])
    return output


def use_fast_layers(model: PreTrainedModel, fast: bool = True, first_token_only: bool = False) -> None:
    """Make `model(..., positions=p)` run its head at `p` alone, through the fast layers where they apply.

    With `first_token_only`, the model's own call computes only what its stock head reads.
    """
    base: Any = model.base_model
    if fast and model.config.model_type in BERT_LIKE and not model.config.is_decoder:
        base.encoder = FastEncoder(base.encoder).train(base.training)
        base.register_forward_pre_hook(choose_layers, with_kwargs=True)
        if first_token_only:
            model.register_forward_pre_hook(ask_for_first_token, with_kwargs=True)
    else:
        base.register_forward_hook(pick_after_encoding, with_kwargs=True)
