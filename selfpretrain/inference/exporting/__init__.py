"""`selfpretrain export`. Start at `export.py`."""
