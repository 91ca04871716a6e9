"""Build the ONNX graph of a BERT-like checkpoint straight from its weights, with no torch and no tracing.

The graph computes what transformers does, with ONNX Runtime's fused operators. It takes rows of one length, so it has
no attention mask. Shapes are [rows, length, width] unless a docstring says otherwise.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from selfpretrain.models.onnx_nodes import FUSED, Nodes
from selfpretrain.tasks.kind import ANSWERS, CHOICES, TAGS, TEXTS

# The names of a layer's parts: the query, key and value, the attention's output and its LayerNorm, and then the two
# feed-forward products and their LayerNorm.
FEED_FORWARD = "intermediate.dense output.dense output.LayerNorm"
BERT_PARTS = f"""attention.self.query attention.self.key attention.self.value attention.output.dense
    attention.output.LayerNorm {FEED_FORWARD}"""
MPNET_PARTS = f"attention.attn.q attention.attn.k attention.attn.v attention.attn.o attention.LayerNorm {FEED_FORWARD}"
DISTILBERT_PARTS = """attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm ffn.lin1 ffn.lin2
    output_layer_norm"""
POOLER, OWN_POOLER = ("pooler.dense", "Tanh", "classifier"), ("classifier.dense", "Tanh", "classifier.out_proj")
# MPNet's position bias has a bucket for each small distance, and wider ones up to the farthest, on either side.
EXACT_DISTANCES, BUCKETS_A_SIDE, FARTHEST = 8, 16, 128


@dataclass(frozen=True)
class Architecture:
    """How one type of model differs from BERT."""

    prefix: str  # of the encoder's weights, in a checkpoint that has a head
    heads: dict[str, tuple[str, str, str]]  # for the heads that read the first token: layer, activation, layer
    layers: str = "encoder.layer"
    parts: str = BERT_PARTS
    has_type_ids: bool = True
    positions_skip_padding: bool = False  # positions are counted on from the pad token's id
    settings: dict[str, str] = field(default_factory=dict)  # from BERT's names in a config to this type's


ROBERTA = Architecture("roberta", {TEXTS: OWN_POOLER, CHOICES: POOLER}, positions_skip_padding=True)
ARCHITECTURES = {
    "bert": Architecture("bert", {TEXTS: POOLER, CHOICES: POOLER}),
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "mpnet": replace(ROBERTA, prefix="mpnet", parts=MPNET_PARTS, has_type_ids=False),
    "electra": Architecture(
        "electra",
        {
            TEXTS: ("classifier.dense", "Gelu", "classifier.out_proj"),
            CHOICES: ("sequence_summary.summary", "Gelu", "classifier"),
        },
    ),
    "distilbert": Architecture(
        "distilbert",
        dict.fromkeys((TEXTS, CHOICES), ("pre_classifier", "Relu", "classifier")),
        layers="transformer.layer",
        parts=DISTILBERT_PARTS,
        has_type_ids=False,
        settings={"hidden_size": "dim", "num_hidden_layers": "n_layers", "num_attention_heads": "n_heads"},
    ),
}
SIZES = "vocab_size max_position_embeddings pad_token_id hidden_size num_hidden_layers num_attention_heads".split()
# The graph assumes these values wherever a config has the key.
ASSUMED = {"hidden_act": "gelu", "activation": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
ASSUMED |= {"summary_type": "first", "summary_activation": "gelu", "summary_use_proj": True}


class Mismatch(Exception):
    """A checkpoint's weights do not have the sizes that its config gives."""


def states_its_sizes(stored: dict[str, Any]) -> bool:
    """Whether a config.json has all that a graph is built from, and leaves nothing to transformers' defaults."""
    settings = ARCHITECTURES[stored["model_type"]].settings
    return all(stored.get(settings.get(key, key)) is not None for key in SIZES)


def knows(config: Any) -> bool:
    """Whether a graph can be built for a model with this config."""
    is_usual = all(getattr(config, key, value) == value for key, value in ASSUMED.items())
    # transformers ignores these two settings where they differ.
    if config.model_type == "mpnet":
        is_usual &= getattr(config, "pad_token_id", 1) == 1
    if config.model_type == "distilbert":
        is_usual &= not hasattr(config, "layer_norm_eps")
    return config.model_type in ARCHITECTURES and is_usual


class EncoderGraph:
    """Adds the steps of one checkpoint to a graph. A method takes and returns the names of values in that graph.

    A weight that is missing raises a KeyError.
    """

    def __init__(self, config: Any, weights: dict[str, np.ndarray], int8: bool) -> None:
        self.config, self.architecture, self.int8 = config, ARCHITECTURES[config.model_type], int8
        self.weights = {self.plain_name(name): values for name, values in weights.items()}
        self.epsilon = float(getattr(config, "layer_norm_eps", 1e-12))
        self.nodes = Nodes()

    def plain_name(self, name: str) -> str:
        """Return a weight's name without the encoder's prefix, and without the oldest checkpoints' spellings."""
        name = name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
        return name.removeprefix(f"{self.architecture.prefix}.")

    def setting(self, key: str) -> int:
        return getattr(self.config, self.architecture.settings.get(key, key))

    def weight(self, part: str) -> np.ndarray:
        return self.weights[f"{part}.weight"].astype(np.float32, copy=False)

    def bias(self, part: str) -> np.ndarray:
        return self.weights[f"{part}.bias"].astype(np.float32, copy=False)

    def product(self, states: str, part: str) -> str:
        """Multiply by a linear layer's weights. The operator that follows adds its bias."""
        return (self.nodes.int8_product if self.int8 else self.nodes.product)(states, self.weight(part))

    def linear(self, states: str, part: str) -> str:
        """Apply a whole linear layer, always in fp32."""
        return self.nodes.add("Add", self.nodes.product(states, self.weight(part)), self.bias(part))

    def norm(self, states: str, part: str) -> str:
        return self.nodes.add("LayerNormalization", states, self.weight(part), self.bias(part), epsilon=self.epsilon)

    def add_and_norm(self, residual: str, product: str, part: str, norm: str) -> str:
        """Add the product of the linear layer `part` and its bias to the residual, and apply a LayerNorm."""
        return self.norm(self.nodes.add("Add", self.nodes.add("Add", product, self.bias(part)), residual), norm)

    def first_token(self, states: str) -> str:
        return self.nodes.add("Gather", states, np.array([0]), axis=1)

    def positions(self) -> str:
        """Return each token's position, [rows, length]."""
        add = self.nodes.add
        if not self.architecture.positions_skip_padding:
            ones = add("Expand", np.array(1), add("Shape", "input_ids"))
            return add("CumSum", ones, np.array(1), exclusive=1)
        padding = np.array(self.config.pad_token_id)  # a text may spell out the pad token
        is_token = add("CastLike", add("Not", add("Equal", "input_ids", padding)), padding)
        return add("Add", add("Mul", add("CumSum", is_token, np.array(1)), is_token), padding)

    def embeddings(self, has_type_ids: bool) -> str:
        """Return the input of the first layer."""
        add, look_up = self.nodes.add, self.nodes.int8_look_up if self.int8 else self.nodes.look_up
        states = look_up("input_ids", self.weight("embeddings.word_embeddings"))
        if self.architecture.has_type_ids:
            table = self.weight("embeddings.token_type_embeddings")
            states = add("Add", states, self.nodes.look_up("token_type_ids", table) if has_type_ids else table[0])
        states = add("Add", states, self.nodes.look_up(self.positions(), self.weight("embeddings.position_embeddings")))
        states = self.norm(states, "embeddings.LayerNorm")
        is_narrower = self.weight("embeddings.LayerNorm").size != self.setting("hidden_size")  # as in a small ELECTRA
        return self.linear(states, "embeddings_project") if is_narrower else states

    def position_bias(self) -> str:
        """Return what MPNet adds to the attention scores, [1, heads, length, length]."""
        add, offsets = self.nodes.add, np.arange(-FARTHEST, FARTHEST + 1)  # from a query's position to a key's
        distances = np.abs(offsets)
        doublings = np.log2(distances.clip(EXACT_DISTANCES) / EXACT_DISTANCES)
        wide = EXACT_DISTANCES + doublings / np.log2(FARTHEST / EXACT_DISTANCES) * (BUCKETS_A_SIDE - EXACT_DISTANCES)
        buckets = np.where(distances < EXACT_DISTANCES, distances, wide.astype(int).clip(max=BUCKETS_A_SIDE - 1))
        by_offset = self.weight("encoder.relative_attention_bias")[buckets + BUCKETS_A_SIDE * (offsets > 0)]

        places = add("Range", np.array(0), add("Gather", add("Shape", "input_ids"), np.array(1)), np.array(1))
        offset = add("Sub", places, add("Unsqueeze", places, np.array([1])))
        column = add("Clip", add("Add", offset, np.array(FARTHEST)), np.array(0), np.array(2 * FARTHEST))
        return add("Gather", by_offset.T[None], column, axis=2)

    def layer(self, number: int, states: str, position_bias: str, first_only: bool) -> str:
        """Apply one Transformer layer. With `first_only`, only the first token is computed, as [rows, 1, width]."""
        add = self.nodes.add
        parts = [f"{self.architecture.layers}.{number}.{part}" for part in self.architecture.parts.split()]
        query, key, value, merge, attention_norm, widen, narrow, output_norm = parts
        wanted = self.first_token(states) if first_only else states
        # The layer of `add_pooling_layer` attends evenly and has no feed-forward part, so most of its work is spared.
        if first_only and not (position_bias or self.weight(key).any() or self.weight(narrow).any()):
            mean = self.linear(add("ReduceMean", states, np.array([1])), value)
            attended = self.add_and_norm(wanted, self.nodes.product(mean, self.weight(merge)), merge, attention_norm)
            return self.norm(add("Add", attended, self.bias(narrow)), output_norm)

        if first_only and position_bias:
            position_bias = add("Gather", position_bias, np.array([0]), axis=2)
        projections = (self.product(wanted, query), self.product(states, key), self.product(states, value))
        biases = np.concatenate([self.bias(part) for part in (query, key, value)])
        heads, no_mask = self.setting("num_attention_heads"), ""
        context = add("MultiHeadAttention", *projections, biases, no_mask, position_bias, num_heads=heads, domain=FUSED)
        attended = self.add_and_norm(wanted, self.product(context, merge), merge, attention_norm)
        inner = add("BiasGelu", self.product(attended, widen), self.bias(widen), domain=FUSED)
        return self.add_and_norm(attended, self.product(inner, narrow), narrow, output_norm)

    def check_sizes(self, head: str | None) -> None:
        """Raise a Mismatch where the graph would run, but answer for other classes or read past a table's end."""
        rows = {"embeddings.word_embeddings": self.setting("vocab_size")}
        rows["embeddings.position_embeddings"] = self.setting("max_position_embeddings")
        if head in (TEXTS, TAGS):
            rows[self.architecture.heads[TEXTS][-1] if head == TEXTS else "classifier"] = self.config.num_labels
        has_whole_heads = self.setting("hidden_size") % self.setting("num_attention_heads") == 0
        if not has_whole_heads or any(len(self.weight(part)) != wanted for part, wanted in rows.items()):
            raise Mismatch

    def output(self, head: str | None, has_type_ids: bool) -> str:
        """Add the whole network, and return its logits. With no `head`, return the last hidden states."""
        states, layers = self.embeddings(has_type_ids), self.setting("num_hidden_layers")
        position_bias = self.position_bias() if self.config.model_type == "mpnet" else ""
        for number in range(layers):
            states = self.layer(number, states, position_bias, head in (TEXTS, CHOICES) and number == layers - 1)
        if head is None:
            return states
        if head in (TAGS, ANSWERS):
            return self.linear(states, "classifier" if head == TAGS else "qa_outputs")
        hidden, activation, last = self.architecture.heads[head]
        first_token = self.nodes.add("Squeeze", states, np.array([1]))
        return self.linear(self.nodes.add(activation, self.linear(first_token, hidden)), last)


def graph_of(config: Any, weights: dict[str, np.ndarray], head: str | None, inputs: list[str], int8: bool) -> Nodes:
    """Return a checkpoint as an ONNX graph. `inputs` names what its tokenizer gives."""
    graph, has_type_ids = EncoderGraph(config, weights, int8), "token_type_ids" in inputs
    graph.check_sizes(head)
    output = graph.output(head, has_type_ids)
    graph.nodes.finish(["input_ids", "token_type_ids"] if has_type_ids else ["input_ids"], output)
    return graph.nodes
