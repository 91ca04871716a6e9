"""How progress is shown: as a bar on a terminal, and as a line now and then in a log."""

import io
import math
import os
import sys
from collections.abc import Iterable
from typing import Any

SECONDS_BETWEEN_LINES = 10
LINE = "{desc}: {n:,} of {total:,}{unit} [{elapsed} gone, {remaining} left{postfix}]"
# Each library, and the variable that it reads when it is imported.
LIBRARIES = {
    "huggingface_hub.utils": "HF_HUB_DISABLE_PROGRESS_BARS",
    "datasets.utils": "HF_DATASETS_DISABLE_PROGRESS_BARS",
}


class Lines(io.TextIOBase):
    """tqdm draws each state over the last one. This gives each a line of its own."""

    def write(self, text: str) -> int:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)
        return len(text)


def progress(name: str, total: int, unit: str, items: Iterable[Any] | None = None) -> Any:
    """A tqdm, to loop over or to update. In a log, work that ends before its first line is due leaves no trace."""
    from tqdm import tqdm

    if sys.stderr.isatty():
        return tqdm(items, name, total, unit=f" {unit}", dynamic_ncols=True)
    return tqdm(
        items,
        name,
        total,
        unit=f" {unit}",
        file=Lines(),
        bar_format=LINE,
        delay=SECONDS_BETWEEN_LINES,
        mininterval=SECONDS_BETWEEN_LINES,
        maxinterval=math.inf,
        miniters=1,  # look at the clock after every item
        position=0,  # or a second one at the same time would move the cursor
    )


def keep_bars_out_of_logs() -> None:
    """Switch off the libraries' own bars, unless there is a terminal. transformers follows the Hub's variable."""
    if sys.stderr.isatty():
        return
    for library, variable in LIBRARIES.items():
        os.environ.setdefault(variable, "1")
        if library in sys.modules:
            sys.modules[library].disable_progress_bars()
    if "transformers" in sys.modules:
        sys.modules["transformers"].logging.disable_progress_bar()
