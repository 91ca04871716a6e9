"""The clock of a fit and of each step, and the parsing of `--budget`."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from selfpretrain.errors import InputError

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}  # in seconds


class Deadline:
    """A number of seconds that runs out, counted from its creation. With no seconds given, it is a stopwatch."""

    def __init__(self, seconds: float = math.inf) -> None:
        self.seconds, self.started = seconds, time.monotonic()

    @property
    def is_set(self) -> bool:
        """Whether there is a limit."""
        return self.seconds < math.inf

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Do not count the time that the block takes."""
        before = self.spent
        yield
        self.started += self.spent - before


def parse_budget(budget: Any) -> float:
    """Return the seconds in a time such as `90s`, `10 min` or `1h30m`."""
    text = str(budget).lower().replace(" ", "")
    parts = re.findall(r"(\d+(?:\.\d+)?)([smhd])(?:in|ec|r)?", text)
    if not re.fullmatch(r"(\d+(\.\d+)?[smhd](in|ec|r)?)+", text) or not any(float(amount) for amount, _ in parts):
        raise InputError(f"--budget: {budget} is not a time such as 90s, 10m or 1h30m.")
    return sum(float(amount) * UNITS[unit] for amount, unit in parts)
