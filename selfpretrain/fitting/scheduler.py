"""Run the rows of recipes/fit.yaml within a budget. It knows no member by name."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.member import MemberType
from selfpretrain.fitting.table import Row

if TYPE_CHECKING:
    from selfpretrain.fitting.job import Job

SLACK = 2  # a row that must run may take this many times its least, even from the rows after it


@dataclass
class Scheduler:
    job: "Job"
    type_of: Callable[[str], MemberType]
    budget: Deadline  # it has the clock

    def run(self, rows: list[Row]) -> None:
        for place, row in enumerate(rows):
            if not self.is_wanted(row, set(self.job.done)):
                continue
            later = rows[place + 1 :]
            self.withhold(row, rows[:place], later)
            seconds = self.seconds_for(row, [other for other in later if other.outside == row.outside])
            if not self.is_up_to_the_clock(row) or (self.budget.is_set and seconds > self.least_seconds(row)):
                self.train(row, Deadline(seconds, self.budget.clock))
        self.budget.withheld = self.budget.lent = 0

    def suits(self, row: Row) -> bool:
        kind = self.job.scorer.kind
        return kind.name in (row.kinds or [kind.name]) and self.type_of(row.type).learns(kind)

    def is_wanted(self, row: Row, before: set[str]) -> bool:
        has_needs = not row.needs or before & set(row.needs)
        return bool(has_needs) and not before & set(row.unless) and self.suits(row) and self.job.asked(row) != 0

    def is_up_to_the_clock(self, row: Row) -> bool:
        return row.optional and self.job.asked(row) is None

    def least_seconds(self, row: Row) -> float:
        return self.type_of(row.type).least_seconds(self.job, row)

    def set_aside(self, row: Row) -> float:
        reserve, least = self.budget.share(row.reserve), self.least_seconds(row)
        if not row.optional or (row.outside and self.job.asked(row) and least < math.inf):
            return max(reserve, least)
        is_worth_it = least < reserve or not self.is_up_to_the_clock(row)
        return min(reserve, self.type_of(row.type).most_seconds(self.job, row)) if is_worth_it else 0

    def needed_by(self, later: list[Row], before: set[str]) -> float:
        seconds = 0.0
        for other in later:
            if self.is_wanted(other, before):
                seconds += self.set_aside(other)
                before = before | {other.name}
        return seconds

    def withhold(self, row: Row, earlier: list[Row], later: list[Row]) -> None:
        """To our own members, the budget is only what the rows with outside weights leave of it."""
        budget, done = self.budget, self.job.done
        budget.withheld = budget.lent = 0
        if budget.is_set and not row.outside:
            lent = sum(done[other.name].seconds for other in earlier if other.outside and other.name in done)
            needed = self.needed_by([other for other in later if other.outside and other.needs], set(done))
            budget.withheld = needed and min(needed, max(0, budget.share(self.job.outside_share()) - lent))
            budget.lent = lent

    def seconds_for(self, row: Row, later: list[Row]) -> float:
        if row.share or not self.budget.is_set:
            return self.budget.share(row.share or 1)
        left = self.budget.left - self.job.closing_seconds()
        spare = left - self.needed_by(later, {*self.job.done, row.name})
        return spare if row.optional else max(spare, min(left, SLACK * self.least_seconds(row)))

    def train(self, row: Row, deadline: Deadline) -> None:
        for trained in self.type_of(row.type).train(self.job, row, deadline):
            self.job.done.setdefault(row.name, trained)
            if row.joins and trained.type:
                self.job.blend_in(trained, row.outside)
