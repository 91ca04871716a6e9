"""The steps of `selfpretrain export`."""
