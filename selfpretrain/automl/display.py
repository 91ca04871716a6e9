"""Show a fit's plan, and its progress while it runs."""

import contextlib
import logging
import sys
import threading
from collections.abc import Iterator

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.planning.planner import Step
from selfpretrain.automl.planning.setup import Setup
from selfpretrain.storage import id_and_commit

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30  # of progress, when the output is not a terminal


def minutes_and_seconds(seconds: float) -> str:
    return "{}m{:02}s".format(*divmod(round(max(0, seconds)), 60))


def plan_text(steps: list[Step], setup: Setup, budget: Deadline) -> str:
    """Return the table that `fit --plan` prints."""
    lines = [f"{'Step':20}{'Seconds':>8}  Published encoder"]
    for step in steps:
        seconds = str(max(1, round(step.seconds))) if budget.is_set else "any"
        encoder = id_and_commit(step.encoder)[0] if step.encoder else ""
        lines.append(f"{step.name:20}{seconds:>8}  {encoder}".rstrip())
    lines += ["", f"The models are compared and weighted on {setup.validation_rows:,} validation rows."]
    if budget.is_set:
        lines.append("Time that a step does not need goes to the later ones, and then to further steps.")
    return "\n".join(lines)


class Display:
    """Shows the current step, the time left and the best score: as a bar on a terminal, and otherwise as log lines."""

    def __init__(self, budget: Deadline) -> None:
        self.budget, self.step = budget, ""
        self.best: float | None = None  # validation score
        self.bar: tqdm | None = None

    def draw(self) -> None:
        details = []
        if self.budget.is_set:
            details.append(f"{minutes_and_seconds(self.budget.left)} left")
        if self.best is not None:
            details.append(f"best blend so far {100 * self.best:.1f} on validation")
        line = f"{self.step} ({'; '.join(details)})" if details else self.step
        if self.bar is None:
            log.info(line)
            return
        self.bar.n = min(self.budget.spent, self.budget.seconds)
        self.bar.set_description_str(line)

    def announce(self, step: str) -> None:
        self.step = step
        self.draw()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Keep the line up to date from a thread. Without a budget, the scripts show their own progress instead."""
        if not self.budget.is_set:
            yield
            return
        stopped, is_terminal = threading.Event(), sys.stderr.isatty()

        def keep_drawing() -> None:
            while not stopped.wait(1 if is_terminal else SECONDS_BETWEEN_LINES):
                self.draw()

        with contextlib.ExitStack() as stack:
            if is_terminal:
                bar = tqdm(total=self.budget.seconds, bar_format="{bar:20} {desc}", leave=False, dynamic_ncols=True)
                self.bar = stack.enter_context(bar)
                stack.enter_context(logging_redirect_tqdm([logging.getLogger("selfpretrain")]))
            thread = threading.Thread(target=keep_drawing, daemon=True)
            thread.start()
            try:
                yield
            finally:
                stopped.set()
                thread.join()
                self.bar = None
