"""Metrics and the decoding of logits."""
