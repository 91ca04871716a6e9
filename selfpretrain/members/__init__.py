"""The members of a blend that are not stock transformers models: how each is trained, stored and applied."""
