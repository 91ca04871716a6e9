"""Merge the layers into one checked recipe: defaults, model, task, arm, the file, the flags."""

import dataclasses
import functools
import shlex
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from selfpretrain.errors import InputError, suggestion
from selfpretrain.recipe.layers import RECIPES, Layer, Setting, find_file, read_layer, split_command_line
from selfpretrain.recipe.schema import FILE_KEYS, PARTS, RANGES, SECTIONS, STAGES, Data, Encoder, Finetune, Pretrain
from selfpretrain.recipe.trainer_keys import REPLACED, trainer_keys
from selfpretrain.recipe.values import convert

# Setting the key on the left clears what lower layers said about its alternative.
DISPLACES = {
    "data.train_file": ("data.dataset_name", "data.dataset_config_name", "data.dataset_revision"),
    "data.dataset_name": ("data.train_file",),
    "encoder.vocabulary": ("encoder.tokenizer_name",),
    "encoder.tokenizer_name": ("encoder.vocabulary",),
    **{f"{stage}.num_train_epochs": (f"{stage}.max_steps",) for stage in STAGES},
}


@dataclass
class Recipe:
    parts: dict[str, str]
    encoder: Encoder
    data: Data
    pretrain: Pretrain
    finetune: Finetune
    file: str | None = None
    flags: dict[str, Any] = dataclasses.field(default_factory=dict)  # by dotted key

    def section(self, name: str) -> dict[str, Any]:
        values = dataclasses.asdict(getattr(self, name))
        trainer = values.pop("trainer", {})
        return {key: value for key, value in values.items() if value is not None} | trainer

    def to_yaml(self) -> str:
        """The whole recipe in one file that runs as it is, from any folder. Tokens are left out."""
        sections = {name: self.section(name) for name in SECTIONS}
        for values in sections.values():
            values.pop("hub_token", None)
            for key in set(FILE_KEYS) & set(values):
                values[key] = [str(Path(name).expanduser().absolute()) for name in values[key]]
            for key in ("model_name_or_path", "generator_name_or_path", "tokenizer_name", "output_dir"):
                if values.get(key) and (key == "output_dir" or Path(values[key]).is_dir()):
                    values[key] = str(Path(values[key]).absolute())
        return yaml.safe_dump({"merged": True, **self.parts, **sections}, sort_keys=False, allow_unicode=True)

    def command(self, script: str, stage: str) -> str:
        """The command that runs another stage of this same recipe."""
        words = [self.file] if self.file else []
        for key, value in self.flags.items():
            if key.partition(".")[0] not in set(STAGES) - {stage} and not key.endswith("hub_token"):
                values = value if isinstance(value, list) else ["null" if value is None else value]
                words += [f"--{key.removeprefix('data.')}", *map(str, values)]
        return shlex.join(["selfpretrain", script, *words])


@functools.cache
def own_keys(section: str) -> dict[str, Any]:
    return {key: kind for key, kind in typing.get_type_hints(SECTIONS[section]).items() if key != "trainer"}


def flag_key(flag: str, stage: str) -> str:
    """A plain flag belongs to the running stage, unless only another section has it."""
    if "." in flag or flag in PARTS:
        return flag
    section = next((name for name in (stage, *SECTIONS) if flag in own_keys(name)), stage)
    return f"{section}.{flag}"


def checked(dotted: str, setting: Setting, check_trainer: bool) -> Any:
    section, _, key = dotted.partition(".")
    if section not in SECTIONS or not key:
        homes = [name for name in SECTIONS if section in own_keys(name) or name in STAGES and section in trainer_keys()]
        hint = f" It belongs under {' or '.join(homes)}." if homes else suggestion(section, [*SECTIONS, *PARTS])
        raise InputError(f"{setting.origin}: {section} is not a section of a recipe.{hint}")
    known = own_keys(section)
    if key not in known and section in STAGES:
        if not check_trainer:
            return setting.value
        known = known | trainer_keys()
    if key not in known:
        if key in REPLACED:
            raise InputError(f"{setting.origin}: {key} is no longer a Trainer setting; {REPLACED[key]}.")
        homes = [name for name in SECTIONS if key in own_keys(name)]
        others = [name for other in SECTIONS for name in own_keys(other)] if setting.origin.startswith("--") else []
        hint = f" It belongs under {homes[0]}." if homes else suggestion(key, [*known, *others])
        raise InputError(f"{setting.origin}: unknown key {key}.{hint}")
    try:
        value = convert(setting.value, known[key])
    except ValueError as expected:
        raise InputError(f"{setting.origin}: {key} must be {expected}, not {setting.value!r}.") from None
    if key in RANGES and value is not None and not RANGES[key][0] <= value <= RANGES[key][1]:
        low, high = RANGES[key]
        bounds = f"at least {low}" if high == float("inf") else f"between {low} and {high}"
        raise InputError(f"{setting.origin}: {key} must be {bounds}, not {value}.")
    return value


def model_part_of(checkpoint: Setting | None) -> str | None:
    """A run of ours is best continued with the settings of the model that made it."""
    folder = Path(str(checkpoint.value)) if checkpoint else None
    for stored in (folder / "recipe.yaml", folder.parent / "recipe.yaml") if folder and folder.is_dir() else ():
        if stored.is_file() and (part := read_layer(stored).get("model")):
            return str(part.value) if (RECIPES / "models" / f"{part.value}.yaml").is_file() else None
    return None


def stack_layers(path: Path | None, flags: Layer, stage: str) -> tuple[dict[str, str], list[Layer]]:
    file = read_layer(path) if path else {}
    merged = file.pop("merged", None) is not None
    parts = {name: str(s.value) for name in PARTS if (s := flags.get(name) or file.get(name)) and s.value is not None}
    if merged:
        # Its parts are in it already, and may have changed or gone since it was written.
        if fixed := [name for name in ("model", "task") if name in flags]:
            raise InputError(f"--{fixed[0]}: {path} is a merged recipe. Set the keys themselves instead.")
        arm = [read_layer(find_file(parts["arm"], "arms", path))] if "arm" in flags else []
        return parts, [file, *arm, flags]
    checkpoint = (file | flags).get(f"{stage}.model_name_or_path")
    if "model" not in parts and (model := model_part_of(checkpoint) if checkpoint else "tiny"):
        parts = {"model": model, **parts}
    named = [read_layer(find_file(name, f"{part}s", path)) for part, name in parts.items()]
    return parts, [read_layer(RECIPES / "defaults.yaml"), *named, file, flags]


def build_section(name: str, values: dict[str, Any]) -> Any:
    own = {key: value for key, value in values.items() if key in own_keys(name)}
    if name in STAGES:
        own["trainer"] = {key: value for key, value in values.items() if key not in own_keys(name)}
    try:
        return SECTIONS[name](**own)
    except TypeError as error:
        raise InputError(f"The merged recipe's {name} section lacks {str(error).rpartition(': ')[2]}.") from None


def load_recipe(file: str | None, flags: dict[str, Any], stage: str, check_trainer: bool = True) -> Recipe:
    """`check_trainer=False` leaves Trainer settings unchecked, which spares importing transformers."""
    path = find_file(file, "self") if file else None
    given = {flag_key(flag, stage): Setting(value, f"--{flag}") for flag, value in flags.items()}
    parts, layers = stack_layers(path, given, stage)
    values: dict[str, Any] = {}
    for layer in layers:
        typed = {
            key: checked(key, setting, check_trainer)
            for key, setting in layer.items()
            if key not in PARTS and not (key in SECTIONS and setting.value is None)
        }
        displaced = {other for key in typed if typed[key] is not None for other in DISPLACES.get(key, ())}
        values = {key: value for key, value in values.items() if key not in displaced}
        values |= typed
    sections = {
        name: build_section(name, {k.partition(".")[2]: v for k, v in values.items() if k.startswith(f"{name}.")})
        for name in SECTIONS
    }
    return Recipe(parts, **sections, file=file, flags={key: setting.value for key, setting in given.items()})


def recipe_from_command(argv: list[str], stage: str) -> Recipe:
    return load_recipe(*split_command_line(argv), stage)
