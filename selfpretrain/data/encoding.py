"""Texts to model inputs, in the same way for finetuning and for prediction."""

from typing import Any


def model_inputs(tokenizer: Any, encodings: list[Any]) -> dict[str, list[Any]]:
    attributes = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {name: [getattr(row, attributes[name]) for row in encodings] for name in tokenizer.model_input_names}
    return inputs | {"length": [len(row) for row in encodings]}


def encode_texts(tokenizer: Any, texts: list[list[str]], length: int) -> dict[str, list[Any]]:
    """A row's first text is segment A; any others, joined, are segment B."""
    rows = [(first, " ".join(rest)) if rest else first for first, *rest in texts]
    encodings = tokenizer(rows, truncation=True, max_length=length).encodings
    cut = [bool(row.overflowing) for row in encodings]
    return model_inputs(tokenizer, encodings) | {"example": list(range(len(rows))), "cut": cut}
