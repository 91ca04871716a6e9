"""Read recipes/fit.yaml: the candidates that `fit` may train for each kind of task."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pydantic
import yaml

from selfpretrain.config.keys import own_keys
from selfpretrain.config.layers import RECIPES
from selfpretrain.errors import InputError

SHIPPED_PORTFOLIOS = RECIPES / "fit.yaml"


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Candidate:
    """A model that may be trained. The planner turns it into a step."""

    name: str
    share: float  # of the time, against those of the other candidates
    learner: str = ""  # the module in automl/learners/ that trains it
    arm: str | None = None  # its name in the verdict. Of two candidates with one arm, the better on validation has it.
    network: Literal["own", "frozen", "finetuned", "related"] | None = None  # which encoder of the setup it runs
    trains: bool = True  # or it only applies that encoder
    cost: float = 1  # of a row, against TF-IDF's, if it has no network

    # Whether it runs
    required: bool = False  # however short the time is
    extra: bool = False  # only to make use of a budget
    option: str | None = None  # the key of a recipe's fit section that switches it off, or fixes its length
    only_if_asked: bool = False  # by that key
    wants_unlabelled: bool = False  # its share is 0, unless most rows have no label

    # What it builds on. Of several steps, the best on validation is taken.
    starts_from: tuple[str, ...] = ()  # its weights
    like: tuple[str, ...] = ()  # it trains for as many steps, so that the two compare fairly
    like_cost: float = 1.1  # and takes this many times as long
    seeds_of: tuple[str, ...] = ()  # it is that step again, from other seeds
    folder: str | None = None  # what the folders of those are called, before the seed
    teachers: tuple[str, ...] = ()  # their ensemble labels its texts

    # How many rows it reads, with each epoch counted. With less than the least, it is not worth its time.
    least_rows: float = 0
    least_epochs: float = 0
    least_labels: float = 0  # a row to tag or to answer holds several
    wanted_rows: float = 0  # it gets the time for these before the shares are counted
    wanted_rows_a_class: float = 0
    wanted_epochs: float = 0
    most_wanted_share: float = 0.5  # of the time that is left, for those
    most_epochs: float = math.inf
    most_rows: float = math.inf
    enough_rows: float = math.inf  # past these, it stops at four epochs

    @property
    def needs(self) -> tuple[str, ...]:
        """It runs only after one of these."""
        return self.starts_from or self.seeds_of or self.like


def candidates_in(stored: Any, kind: str) -> list[Candidate]:
    shares = stored["portfolios"][kind]
    rows = [stored["candidates"][name] | {"name": name, "share": share} for name, share in shares.items()]
    return pydantic.TypeAdapter(list[Candidate]).validate_python(rows)


def read_portfolio(kind: str, scripts: str | None = None) -> list[Candidate]:
    """Return the candidates for a kind of task. A file beside the user's own scripts outranks the shipped one."""
    own = Path(scripts or "", "recipes", SHIPPED_PORTFOLIOS.name)
    file = own if scripts and own.is_file() else SHIPPED_PORTFOLIOS
    try:
        stored = yaml.safe_load(file.read_bytes())
        if isinstance(stored, list):  # as earlier releases wrote it. What the user took out of it stays out.
            kept = {"related", *(row["name"] for row in stored)}
            return [own for own in read_portfolio(kind) if own.name in kept]
        candidates = candidates_in(stored, kind)
    except KeyError as error:
        raise InputError(f"{file}: it lacks {error}.") from None
    except (yaml.YAMLError, pydantic.ValidationError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: {' '.join(str(error).split())}") from None
    if unknown := {own.option for own in candidates} - {None, *own_keys("fit")}:
        raise InputError(f"{file}: {unknown.pop()} is not a key of a recipe's fit section.")
    if lacking := {"pretrain", "self", "random"} - {own.name for own in candidates}:
        raise InputError(f"{file}: the verdict needs {lacking.pop()} in the portfolio for {kind}.")
    return candidates
