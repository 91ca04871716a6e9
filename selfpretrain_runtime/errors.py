"""What the runtime raises when the fault is not its own."""


class InputError(ValueError):
    """The user's files, recipe or flags are at fault. The message names the file, line or key."""
