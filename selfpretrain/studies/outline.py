"""Store a study's cells and table layouts, so that its report needs no recipe and no data."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from selfpretrain.errors import InputError
from selfpretrain.records import FORMAT, RESULT, read_stored
from selfpretrain.storage import write_json
from selfpretrain.studies.entries import best_runs
from selfpretrain.studies.expansion import Cell, Trial
from selfpretrain.studies.layout import Layout

STARTED, PLANNED = "study.json", "plan.json"  # the outlines that `study` and `study --plan` save


@dataclass
class Outline:
    """All that a report needs to know about a study."""

    title: str
    changes: list[str]  # the flags that changed the study from its definition
    layouts: list[Layout]
    cells: list[Cell]

    def save(self, path: Path) -> None:
        write_json(path, {"format": FORMAT, **dataclasses.asdict(self)})

    def progress(self) -> tuple[int, int]:
        """Return how many finetuning jobs have finished, and how many are needed."""
        links = {trial.link for cell in self.cells for trial in best_runs(cell).needed}
        return sum(Path(link, RESULT).is_file() for link in links), len(links)


def read_outline(path: Path) -> Outline:
    stored = read_stored(path)
    if not stored or "cells" not in stored:
        raise InputError(f"{path} was not written by a study. Choose another --output_dir.")
    cells = [Cell(**cell | {"trials": [Trial(**trial) for trial in cell["trials"]]}) for cell in stored["cells"]]
    return Outline(stored["title"], stored["changes"], [Layout(**layout) for layout in stored["layouts"]], cells)


def latest_outline(folder: Path) -> Outline | None:
    """Return the outline that was last run or planned in a folder, if any.

    One with finished jobs comes first, so that a plan of which nothing has run does not hide a run's results.
    """
    paths = [path for path in (folder / STARTED, folder / PLANNED) if path.is_file()]
    outlines = list(map(read_outline, sorted(paths, key=lambda path: -path.stat().st_mtime_ns)))
    return max(outlines, key=lambda outline: outline.progress()[0] > 0, default=None)
