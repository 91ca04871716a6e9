"""The selfpretrain command."""
