"""Open an export, predict rows that are in memory, and serve that over HTTP."""
