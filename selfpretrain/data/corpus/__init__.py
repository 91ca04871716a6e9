"""From pretraining text to sequences of tokens."""
