"""Read recipes/fit.yaml, which explains its keys."""

from dataclasses import dataclass, replace
from pathlib import Path

import pydantic
import yaml

from selfpretrain.errors import InputError
from selfpretrain.recipe.keys import own_keys
from selfpretrain.recipe.layers import RECIPES

SHIPPED_TABLE = RECIPES / "fit.yaml"


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Row:
    name: str
    type: str
    arm: str | None = None
    kinds: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    share: float = 0
    reserve: float = 0
    optional: bool = False
    key: str | None = None
    joins: bool = True
    outside: bool = False

    def with_share(self, share: float | None) -> "Row":
        return replace(self, **{"share" if self.share else "reserve": share}) if share else self  # type: ignore[arg-type]


def read_table(scripts: str | None = None) -> list[Row]:
    """The one beside the user's own scripts, if there is one."""
    own = Path(scripts or "", "recipes", SHIPPED_TABLE.name)
    file = own if scripts and own.is_file() else SHIPPED_TABLE
    try:
        rows = pydantic.TypeAdapter(list[Row]).validate_python(yaml.safe_load(file.read_bytes()))
    except (yaml.YAMLError, pydantic.ValidationError) as error:
        raise InputError(f"{file}: {' '.join(str(error).split())}") from None
    if unknown := {row.key for row in rows} - {None, *own_keys("fit")}:
        raise InputError(f"{file}: {unknown.pop()} is not a key of a recipe's fit section.")
    if lacking := {"pretrain", "self", "random"} - {row.arm or row.name for row in rows}:
        raise InputError(f"{file}: the verdict needs a row for {lacking.pop()}.")
    return rows
