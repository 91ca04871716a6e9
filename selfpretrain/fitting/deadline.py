"""So many seconds, by any clock."""

import math
import time
from collections.abc import Callable


class Deadline:
    def __init__(self, seconds: float = math.inf, clock: Callable[[], float] = time.monotonic) -> None:
        self.seconds, self.clock, self.started = seconds, clock, clock()
        self.withheld = 0.0  # seconds that do not count for now
        self.lent = 0.0  # seconds that went to other work, and so are no part of a share

    @property
    def is_set(self) -> bool:
        return self.seconds < math.inf

    @property
    def spent(self) -> float:
        return self.clock() - self.started

    @property
    def left(self) -> float:
        return self.seconds - self.withheld - self.spent

    def share(self, part: float) -> float:
        """In seconds."""
        return part and part * (self.seconds - self.withheld - self.lent)
