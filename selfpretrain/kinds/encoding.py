"""What a script needs to encode its rows."""

from selfpretrain_runtime.encoding import IGNORE, Limits, Rows

__all__ = ["IGNORE", "Limits", "Rows"]
