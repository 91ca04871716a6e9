"""Use a trained model: `load`, `predict`, `embed`, `evaluate` and `export`. Nothing here imports training code.

`saved.py` finds a model's files, `system.py` loads them, and `tables.py` applies the result to a table. The arithmetic
is in `selfpretrain_runtime`.

`trained` is the dict that a model keeps of its training (`System.trained`, or `config.selfpretrain`): its `kind`, a
multi-label threshold as `cut`, and the layout of its training file, whose keys `Split.text_layout` lists.
"""
