"""Pretrain a text encoder on your own data. docs/architecture.md lists what is public."""

__version__ = "0.1.0"
