"""Use a trained model: `load`, `predict`, `embed`, `evaluate` and `export`. Nothing here imports training code.

`saved.py` finds a model's files, `system.py` loads them, and `tables.py` applies the result to a table. The arithmetic
is in `selfpretrain_runtime`.
"""
