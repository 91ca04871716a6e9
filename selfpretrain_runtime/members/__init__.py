"""The models that an ensemble is made of. Each has `logits(examples)`, and `types.py` lists them."""
