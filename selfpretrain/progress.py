"""Show progress: as a bar on a terminal, and as an occasional line in a log."""

import io
import math
import os
import sys
from collections.abc import Iterable
from typing import Any

SECONDS_BETWEEN_LINES = 10
LOG_LINE_FORMAT = "{desc}: {n:,} of {total:,}{unit} [{elapsed} gone, {remaining} left{postfix}]"
# The libraries that draw bars, each with the variable that switches them off. It is read only on import.
BAR_VARIABLES = {
    "huggingface_hub.utils": "HF_HUB_DISABLE_PROGRESS_BARS",
    "datasets.utils": "HF_DATASETS_DISABLE_PROGRESS_BARS",
}


class LineWriter(io.TextIOBase):
    """A stream for tqdm that prints each update on a line of its own, where tqdm would draw over the last one."""

    def write(self, text: str) -> int:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)
        return len(text)


def progress(name: str, total: int, unit: str, items: Iterable[Any] | None = None) -> Any:
    """Return a tqdm, to loop over or to update. In a log, work that ends before a line is due prints nothing."""
    from tqdm import tqdm

    if sys.stderr.isatty():
        return tqdm(items, name, total, unit=f" {unit}", dynamic_ncols=True)
    return tqdm(
        items,
        name,
        total,
        unit=f" {unit}",
        file=LineWriter(),
        bar_format=LOG_LINE_FORMAT,
        delay=SECONDS_BETWEEN_LINES,
        mininterval=SECONDS_BETWEEN_LINES,
        maxinterval=math.inf,
        miniters=1,  # look at the clock after every item
        position=0,  # otherwise a second bar at the same time would write cursor movements into the log
    )


def keep_bars_out_of_logs() -> None:
    """Switch off the libraries' own bars, unless there is a terminal. transformers follows the Hub's variable."""
    if sys.stderr.isatty():
        return
    for library, variable in BAR_VARIABLES.items():
        os.environ.setdefault(variable, "1")
        if library in sys.modules:
            sys.modules[library].disable_progress_bars()
    if "transformers" in sys.modules:
        sys.modules["transformers"].logging.disable_progress_bar()
