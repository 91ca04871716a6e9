"""accelerate collects all garbage before each training, which takes longer than most of the trainings here."""

from types import SimpleNamespace

from accelerate.utils import memory

memory.gc = SimpleNamespace(collect=lambda: 0)
