"""Scheduling, by a clock that only the members move."""

import math
from pathlib import Path
from types import SimpleNamespace

import pytest
from samples import write

from selfpretrain.errors import InputError
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.fitting.member import MemberType, Trained
from selfpretrain.fitting.scheduler import Scheduler
from selfpretrain.fitting.scripts import Scripts
from selfpretrain.fitting.table import Row, read_table
from selfpretrain.kinds import KINDS
from selfpretrain.members import member_type

CLOSING = 10


class Clock:
    now = 0

    def __call__(self):
        return self.now


def schedule(rows, budget=1000, kind="classification", asked=None, costs=None, learns=None):
    """Returns the seconds that each row was given. `costs` has, by type, what it takes, its least and its most."""
    clock, given, joined = Clock(), {}, []

    def type_of(name):
        takes, least, most = (costs or {}).get(name, (math.inf, 0, math.inf))

        def train(job, row, deadline):
            given[row.name] = deadline.seconds
            clock.now += takes if takes < math.inf else deadline.seconds if deadline.is_set else 0
            yield Trained(Path(row.name), name, min(takes, budget))

        return MemberType(
            learns=learns(name) if learns else lambda kind: True,
            train=train,
            least_seconds=lambda job, row: least,
            most_seconds=lambda job, row: most,
        )

    job = SimpleNamespace(scorer=SimpleNamespace(kind=KINDS[kind]), done={}, blend_in=lambda own, _: joined.append(own))
    job.asked, job.closing_seconds = lambda row: (asked or {}).get(row.key), lambda: CLOSING
    job.outside_share = lambda: 0.5
    Scheduler(job, type_of, Deadline(budget, clock)).run(rows)
    assert [own.name for own in joined] == [row.name for row in rows if row.name in given and row.joins]
    return given


def test_a_row_gets_its_share_or_all_that_the_later_ones_do_not_need():
    rows = [Row("a", "any", share=0.1), Row("b", "any"), Row("c", "dear"), Row("d", "any", reserve=0.2)]
    given = schedule(rows, costs={"dear": (50, 50, math.inf)})
    assert given == {"a": 100, "b": 1000 - 100 - 50 - 200 - CLOSING, "c": 100, "d": 200}


def test_an_overrun_costs_the_optional_rows_and_not_those_that_must_run():
    rows = [Row("a", "slow"), Row("b", "dear"), Row("c", "dear", reserve=0.2, optional=True)]
    assert schedule(rows, costs={"slow": (900, 0, math.inf), "dear": (50, 50, math.inf)}) == {"a": 740, "b": 90}


@pytest.mark.parametrize(("least", "most", "set_aside"), [(10, math.inf, 200), (10, 30, 30), (250, math.inf, 0)])
def test_only_time_that_an_optional_row_can_use_is_set_aside(least, most, set_aside):
    rows = [Row("a", "any"), Row("b", "extra", reserve=0.2, optional=True)]
    given = schedule(rows, costs={"extra": (1, least, most)})
    assert given["a"] == 1000 - CLOSING - set_aside and given.get("b", 0) == set_aside


@pytest.mark.parametrize(("wanted", "withheld"), [(100, 100), (5000, 500)])
def test_our_own_rows_share_what_the_outside_ones_leave_and_keep_at_least_their_part(wanted, withheld):
    rows = [Row("encoder", "quick", outside=True), Row("a", "any", share=0.1), Row("b", "any")]
    rows.append(Row("offshelf", "dear", outside=True, needs=("encoder",)))
    given = schedule(rows, costs={"quick": (0, 0, math.inf), "dear": (1, wanted, math.inf)})
    assert given["a"] == 0.1 * (1000 - withheld) and given["a"] + given["b"] == 1000 - withheld - CLOSING
    assert given["offshelf"] == withheld


def test_what_the_outside_rows_have_spent_comes_out_of_their_part():
    rows = [Row("frozen", "slow", outside=True, share=0.2), Row("a", "any", share=0.1), Row("b", "any")]
    rows.append(Row("offshelf", "dear", outside=True, needs=("frozen",)))
    given = schedule(rows, costs={"slow": (200, 0, math.inf), "dear": (1, 5000, math.inf)})
    assert (given["a"], given["b"], given["offshelf"]) == (50, 450 - CLOSING, 300)


def test_a_settled_key_outranks_the_clock():
    rows = [Row("a", "slow"), Row("b", "any", optional=True, key="k")]
    overrun = {"slow": (2000, 0, math.inf)}
    assert "b" in schedule(rows, asked={"k": 3}, costs=overrun) and "b" not in schedule(rows, costs=overrun)
    assert "b" in schedule(rows, math.inf, asked={"k": 3}) and "b" not in schedule(rows, math.inf)
    assert "b" not in schedule(rows, asked={"k": 0}, costs={"slow": (1, 0, math.inf)})


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("classification", "tfidf nbsvm random pretrain self longer seed student"),
        ("regression", "tfidf random pretrain self longer seed student"),
        ("choice", "tfidf nbsvm random pretrain self longer seed"),
        ("ner", "crf random pretrain self reader more_readers"),
        ("qa", "plain_reader random pretrain self reader more_readers"),
    ],
)
def test_the_shipped_table_gives_each_kind_its_members(kind, names):
    costs = {row.type: (1, math.inf if row.type in ("published", "encoder") else 0, math.inf) for row in read_table()}
    assert (
        list(schedule(read_table(), kind=kind, costs=costs, learns=lambda name: member_type(name).learns))
        == names.split()
    )


def test_a_users_table_is_checked():
    write("mine/recipes/fit.yaml", "- {name: a, type: linear, shares: 0.1}")
    with pytest.raises(InputError, match="mine/recipes/fit.yaml.*shares"):
        read_table("mine")


@pytest.mark.parametrize(
    ("seconds", "are_constant", "tried"), [(100, False, 2), (15, False, 1), (15, True, 1), (100, True, 3)]
)
def test_an_arm_that_is_out_of_time_tries_no_further_rate(seconds, are_constant, tried):
    clock, results = Clock(), {}

    class TenSecondRuns(Scripts):
        def result(self, name):
            return results.get(name, {})

        def finetune(self, name, changes, limit):
            clock.now += 10
            results[name] = {"history": [], "warnings": [], "constant_on_validation": are_constant}
            return Trained(Path(name), "network", 10, tried={"": changes["learning_rate"]})

    plan = SimpleNamespace(flags={}, is_timed=lambda stage: True)
    runs = TenSecondRuns(None, plan, "finetune").tune("self", {}, [2e-3, 4e-3], Deadline(seconds, clock))
    assert len(runs) == len(runs[0].tried) == tried and runs[0].validation == max(own.validation for own in runs)
