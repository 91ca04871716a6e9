"""Find, merge and check recipes.

A recipe is merged from "layers": recipes/defaults.yaml, its "parts" (a model, a task and an arm), its own file and
the flags. `schema.py` lists the keys, `layers.py` reads a file, `flags.py` reads a command line, `merge.py` merges
them, and `keys.py` and `values.py` check each key and its value.

Importing this folder does not import transformers, so that the commands which train nothing start at once.
"""
