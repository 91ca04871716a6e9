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
    """A model that may be trained, with the keys that it has in recipes/fit.yaml. The planner turns it into a step.

    The `repr` of an edited portfolio is part of a fit's identity, so a change to these fields keeps one from resuming.
    """

    name: str
    share: float  # of the time, relative to the shares of the other candidates
    learner: str = ""  # the module in automl/learners/ that trains it
    arm: str | None = None  # its name in the verdict. If two candidates have one arm, the better on validation counts.
    network: Literal["own", "frozen", "finetuned", "related"] | None = None  # which encoder of the `Setup` it uses
    trains: bool = True  # False if it only applies that encoder
    cost: float = 1  # its time for a row as a multiple of TF-IDF's, if it has no network

    # Whether it runs
    required: bool = False  # it runs however short the time is
    extra: bool = False  # it runs only to make use of a budget, or if the user asks for it
    option: str | None = None  # the key of a recipe's fit section that switches it off, or fixes its length
    only_if_asked: bool = False  # it runs only if that key is set
    wants_unlabelled: bool = False  # its share is 0, unless at least half of the rows have no label

    # The steps that it builds on. Of several, the best on validation is taken, except that all `teachers` are.
    starts_from: tuple[str, ...] = ()  # it starts from that step's weights
    like: tuple[str, ...] = ()  # it takes as many optimizer steps as that one, so that the two compare fairly
    like_cost: float = 1.1  # and is expected to take this many times as long
    seeds_of: tuple[str, ...] = ()  # it repeats that step with other seeds
    folder: str | None = None  # the folders of those repeats are FOLDER-SEED, and by default NAME-SEED
    teachers: tuple[str, ...] = ()  # the ensemble of these steps labels the texts that it learns from

    # How many rows it reads, with every epoch counted. It is left out if there is no time for the least.
    least_rows: float = 0
    least_epochs: float = 0
    least_labels: float = 0  # like `least_rows`, but a row to tag or to answer counts as several
    wanted_rows: float = 0  # it gets the time for the wanted rows whatever its share
    wanted_rows_a_class: float = 0
    wanted_epochs: float = 0
    most_wanted_share: float = 0.5  # the wanted rows may take this share of the time that is left
    most_epochs: float = math.inf
    most_rows: float = math.inf
    enough_rows: float = math.inf  # it stops at this many rows or at four epochs, whichever is more

    @property
    def needs(self) -> tuple[str, ...]:
        """The steps of which one must have run before this candidate can."""
        return self.starts_from or self.seeds_of or self.like


def candidates_in(stored: Any, kind: str) -> list[Candidate]:
    """Return the validated candidates of one portfolio, given the parsed file."""
    shares = stored["portfolios"][kind]
    rows = [stored["candidates"][name] | {"name": name, "share": share} for name, share in shares.items()]
    return pydantic.TypeAdapter(list[Candidate]).validate_python(rows)


def read_portfolio(kind: str, scripts_dir: str | None = None) -> list[Candidate]:
    """Return the candidates for a kind of task. A recipes/fit.yaml beside the user's scripts takes precedence."""
    users_file = Path(scripts_dir or "", "recipes", SHIPPED_PORTFOLIOS.name)
    file = users_file if scripts_dir and users_file.is_file() else SHIPPED_PORTFOLIOS
    try:
        stored = yaml.safe_load(file.read_bytes())
        if isinstance(stored, list):  # the format of earlier releases. What the user took out of it stays out.
            kept = {"related", *(row["name"] for row in stored)}  # that format had no `related` to take out
            return [candidate for candidate in read_portfolio(kind) if candidate.name in kept]
        candidates = candidates_in(stored, kind)
    except KeyError as error:
        raise InputError(f"{file}: it lacks {error}.") from None
    except (yaml.YAMLError, pydantic.ValidationError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: {' '.join(str(error).split())}") from None
    if unknown := {candidate.option for candidate in candidates} - {None, *own_keys("fit")}:
        raise InputError(f"{file}: {unknown.pop()} is not a key of a recipe's fit section.")
    if lacking := {"pretrain", "self", "random"} - {candidate.name for candidate in candidates}:
        raise InputError(f"{file}: the verdict needs {lacking.pop()} in the portfolio for {kind}.")
    return candidates
