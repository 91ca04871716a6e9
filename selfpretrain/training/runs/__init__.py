"""Look after a run: its identity, its folder, its launch and its results."""
