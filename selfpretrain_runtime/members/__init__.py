"""The stored models of a blend. Each has `logits(examples)`, which gives a table in the form of its `Decoder`."""
