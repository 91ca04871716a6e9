"""Encoders, the ELECTRA pair, masking and the fast paths."""
