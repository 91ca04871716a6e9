"""The work of `fit`, `evaluate`, `review`, `export` and `push`. `cli/` and `api.py` only read their arguments."""
