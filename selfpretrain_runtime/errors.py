"""The error for bad input. `selfpretrain` uses the same class."""


class InputError(ValueError):
    """The user's files, recipe or flags are at fault. The message names the file, line or key."""
