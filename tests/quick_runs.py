"""Chores that take longer than most of the trainings here."""

import gc
import os
from types import SimpleNamespace

from accelerate.utils import memory

memory.gc = SimpleNamespace(collect=lambda: 0)  # accelerate collects all garbage before each training
gc.set_threshold(200_000)  # or the collector would keep walking the million objects of torch and transformers
os.fsync = lambda _: None  # no test cuts the power
