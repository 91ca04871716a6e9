"""The versions of a member that an export chooses among: as it is, averaged with others, and in int8."""

import dataclasses
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from selfpretrain.inference.exporting.averaging import distil, write_average
from selfpretrain.inference.exporting.graphs import Graphs
from selfpretrain.inference.exporting.members import write_member
from selfpretrain.inference.fits.loading import load_member
from selfpretrain.models.applying import SMALL_BYTES
from selfpretrain.models.placement import Placement
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.members.frozen import Frozen
from selfpretrain_runtime.serving.exported import GRAPH, open_member
from selfpretrain_runtime.system import Model, logits_on

TIMED_ROWS, TIMED_SECONDS = 40, 1.5  # at most, for one measurement of latency


def seconds_for_one(apply: Callable[[list[Example]], object], examples: list[Example]) -> float:
    """Return the median latency of `apply` on a single example."""
    seconds = list[float]()
    for example in examples[:TIMED_ROWS]:
        started = time.perf_counter()
        apply([example])
        seconds.append(time.perf_counter() - started)
        if len(seconds) > 4 and sum(seconds) > TIMED_SECONDS:
            break
    return float(np.median(seconds))


@dataclasses.dataclass
class Version:
    """One member in the form of an export, with its measurements."""

    model: Model
    folder: Path  # of its exported files
    source: Path  # the folder that those were made from
    logits: np.ndarray  # on validation
    seconds: float  # to predict one row
    changes: tuple[str, ...] = ()  # how it differs from the member that `fit` scored

    @property
    def graph_bytes(self) -> int:
        """The size of its transformer, or 0 if it has none."""
        return (self.folder / GRAPH).stat().st_size if (self.folder / GRAPH).is_file() else 0


@dataclasses.dataclass
class Workshop:
    """Makes versions of the members that lie in `ensemble_folder`, and measures them on the validation rows."""

    ensemble_folder: Path
    examples: list[Example]
    graphs: Graphs
    scratch: Path  # where new versions are written
    threads: int | None
    # By source, for a member that was taught on the validation rows: what takes that advantage out of its logits.
    corrections: dict[Path, np.ndarray] = dataclasses.field(default_factory=dict)
    made: dict[tuple[Path, bool], Version] = dataclasses.field(default_factory=dict)

    def measured(self, model: Model, folder: Path, source: Path, changes: tuple[str, ...] = ()) -> Version:
        seconds = seconds_for_one(model.logits, self.examples)
        logits = logits_on(model, self.examples) + self.corrections.get(source, 0)
        return Version(model, folder, source, logits, seconds, changes)

    def exported(self, source: Path, changes: tuple[str, ...], int8: bool) -> Version:
        """Export and measure the member in `source`, once."""
        if (source, int8) not in self.made:
            folder = self.scratch / f"export-{len(self.made)}"
            write_member(load_member(source, Placement("cpu", self.threads)), str(source), self.graphs, folder, int8)
            self.made[source, int8] = self.measured(open_member(folder, self.threads), folder, source, changes)
        return self.made[source, int8]

    def in_int8(self, version: Version) -> Version:
        """Return a version in int8, or the version itself if it is too small to gain from that."""
        if version.graph_bytes < SMALL_BYTES or "int8" in version.changes:
            return version
        return self.exported(version.source, (*version.changes, "int8"), int8=True)

    def averaged(self, shares: dict[str, float], teacher: np.ndarray, groups: np.ndarray) -> Version:
        """Return the first of these members, with its weights averaged with the others' by their shares.

        If it is a linear probe, it is then taught the validation logits `teacher`. `groups` is as for `distil`.
        """
        source = self.scratch / f"average-{len(self.made)}" / next(iter(shares))
        write_average({self.ensemble_folder / name: share for name, share in shares.items()}, source)
        if isinstance(probe := load_member(source, Placement("cpu", self.threads)), Frozen):
            self.corrections[source] = distil(probe, self.examples, teacher, groups)
            probe.save(source)
        return self.exported(source, (f"averaged with {' and '.join(list(shares)[1:])}",), int8=False)


def put_in_place(version: Version, folder: Path) -> None:
    """Copy a changed version over the member's folder in the export."""
    if version.changes:
        shutil.copytree(version.folder, folder, dirs_exist_ok=True)
