"""Read a study's definition from its file, any further files, and the flags. Later ones win.

A study has grids. A grid has axes, such as `task` and `arm`, and each label on an axis stands for some settings.
Every combination of labels is one cell of the study.
"""

import itertools
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from selfpretrain.config.keys import checked, own_keys, trainer_keys, typed
from selfpretrain.config.layers import Setting, as_text, compose, entries, find_file
from selfpretrain.config.merge import DISPLACES
from selfpretrain.config.schema import SECTIONS, STAGES, Count
from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError, suggestion
from selfpretrain.studies.layout import Layout, read_layouts

Settings = dict[str, Any]  # by dotted key, as text
Axis = dict[str, Settings]  # the settings that each label stands for

NAME_KEYS = ("recipe", "model", "task", "arm", "corpus")  # keys that take one name; `corpus` is the task to pretrain on
# The named lists that an axis may run over: data sets, GLUE tasks, and the models given as `model_name_or_path`.
# Giving such models also puts the study's `checkpoint_grid` in place of its `grids`.
LIST_KEYS = ("sets", "glue_sets", "checkpoints")
STUDY_KEYS = (
    "title",
    "include",
    "seeds",
    "pretraining_seeds",
    "search_seeds",
    "grids",
    "checkpoint_grid",
    "tables",
    "sets",
    "glue_sets",
)
SCOPES = ("tasks", "arms")  # settings under these go to one task or arm only
# The keys that a study must not set, each with the reason.
FORBIDDEN_KEYS = {
    "output_dir": "each job gets a folder of its own",
    "link": "each job gets a link of its own",
    "hub_model_id": "each job is pushed under its folder's name",
    "hub_token": "it would be written into the plan; set HF_TOKEN",
}


@dataclass
class Study:
    """A study's definition, with all of its files and flags merged."""

    name: str
    title: str = ""
    seeds: list[int] = field(default_factory=lambda: [1])  # a single number says how many seeds to run
    pretraining_seeds: bool = False  # whether each seed also has a pretraining of its own
    search_seeds: int | None = None  # how many seeds try every learning rate and number of epochs; by default, all
    grids: list[dict[str, Axis]] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)
    settings: Settings = field(default_factory=dict)  # for every job
    scoped: dict[tuple[str, str], Settings] = field(default_factory=dict)  # by ("tasks" or "arms", its name)
    changes: list[str] = field(default_factory=list)  # as flags, what the layers after the first set; for the report


def overlay(*layers: Settings) -> Settings:
    """Merge layers of settings. A later key replaces the same key, and any that it is an alternative to."""
    merged: Settings = {}
    for layer in layers:
        displaced = {other for key, value in layer.items() if value is not None for other in DISPLACES.get(key, ())}
        merged = {key: value for key, value in merged.items() if key not in displaced} | layer
    return merged


def settings_for(key: str, setting: Setting) -> Settings:
    """Check one setting, and return it under its dotted key or keys.

    A study runs both stages, so a key that both have goes to both, unless it names one.
    """
    if key in NAME_KEYS:
        if not isinstance(setting.value, str):
            raise InputError(f"{setting.origin}: {key} takes one name here.")
        return {key: setting.value}
    if reason := FORBIDDEN_KEYS.get(key.rpartition(".")[2]):
        raise InputError(f"{setting.origin}: a study cannot set {key}; {reason}.")
    kind, _, inner = key.partition(".")
    if kind in get_args(Kind) and inner:  # as in `ner.valid_tags`
        return {f"{kind}.{dotted}": value for dotted, value in settings_for(inner, setting).items()}
    if key.startswith("corpus."):  # a key of the section `data`, for pretraining only
        checked(key.replace("corpus", "data", 1), setting, check_trainer=True)
        return {key: setting.value}
    if "." not in key and key not in trainer_keys() and not any(key in own_keys(name) for name in SECTIONS):
        known = [*STUDY_KEYS, *trainer_keys(), *itertools.chain(*map(own_keys, SECTIONS))]
        raise InputError(f"{setting.origin}: unknown key {key}.{suggestion(key, known)}")
    sections = [name for name in SECTIONS if key in own_keys(name)] or STAGES
    keys = [key] if "." in key else [f"{section}.{key}" for section in sections]
    for dotted in keys:
        checked(dotted, setting, check_trainer=True)
    return dict.fromkeys(keys, setting.value)


def flatten(key: str, node: Any, origin: str, path: Path) -> dict[str, Setting]:
    """Turn a YAML entry into dotted keys. Sections, kinds, `extra`, and the entries of a scope are opened."""
    words = key.split(".")
    is_section = words[-1] in SECTIONS and len(words) in (1, 3)  # such as `finetune` or `tasks.qqp.finetune`
    is_scope = words[0] in SCOPES and len(words) < 3  # such as `tasks` or `tasks.qqp`
    is_kind = words[-1] in get_args(Kind) and len(words) in (1, 3)  # such as `ner` or `arms.tapt.ner`
    if not (is_section or is_scope or is_kind or words[-1] == "extra"):
        return {key: Setting(as_text(node, path), origin)}
    flat: dict[str, Setting] = {}
    for name, inner_origin, value in entries(node, path):
        flat |= flatten(f"{key}.{name}", value, inner_origin, path)
    return flat


def file_layers(path: Path, seen: tuple[Path, ...] = ()) -> list[dict[str, Setting]]:
    """Read a study's file as layers of settings, beginning with those of the file that it includes."""
    layer: dict[str, Setting] = {}
    root = compose(path)
    for key, origin, node in entries(root, path) if root else []:
        layer |= flatten(key, node, origin, path)
    if not (included := layer.pop("include", None)):
        return [layer]
    base = find_file(str(included.value), "studies", path)
    seen = (*seen, path.resolve())
    if base.resolve() in seen:
        raise InputError(f"{included.origin}: {base} includes itself.")
    return [*file_layers(base, seen), layer]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def read_axis(name: str, values: Any, origin: str, lists: dict[str, list[str]]) -> Axis:
    """Read an axis: a list of one key's values, the name of such a list, or a map from labels to settings."""
    if isinstance(values, dict):
        if not all(isinstance(settings, dict) for settings in values.values()):
            raise InputError(f"{origin}: each label of the axis {name} needs a map of settings.")
        return {
            label: overlay(*(settings_for(key, Setting(value, origin)) for key, value in settings.items()))
            for label, settings in values.items()
        }
    if values == "checkpoints":
        return {model: {"finetune.model_name_or_path": model} for model in lists["checkpoints"]}
    if values in LIST_KEYS and values not in lists:
        raise InputError(f"{origin}: the axis {name} runs over {values}, which the study does not list.")
    values = lists[values] if values in LIST_KEYS else as_list(values)
    return {str(value).removesuffix(".yaml"): settings_for(name, Setting(value, origin)) for value in values}


def read_grids(given: Setting, lists: dict[str, list[str]], chosen: dict[str, Setting]) -> list[dict[str, Axis]]:
    """Read a study's grids, and narrow each axis in `chosen` to the labels that it lists.

    A chosen label that no grid has is added to the axes that are lists. An axis that is a map cannot take it, since it
    would have no settings.
    """
    written = as_list(given.value)
    if not written or not all(isinstance(grid, dict) and grid for grid in written):
        raise InputError(f"{given.origin}: each grid must map its axes to their values.")
    grids = [{name: read_axis(name, values, given.origin, lists) for name, values in grid.items()} for grid in written]
    for name, setting in chosen.items():
        wanted, known = as_list(setting.value), {label for grid in grids for label in grid.get(name, ())}
        new = [value for value in wanted if value not in known]
        for grid, source in zip(grids, written, strict=True):
            if name in grid:
                added = {} if isinstance(source[name], dict) else read_axis(name, new, setting.origin, lists)
                grid[name] = {label: settings for label, settings in grid[name].items() if label in wanted} | added
        if new and all(isinstance(source.get(name, {}), dict) for source in written):
            raise InputError(f"{setting.origin}: {name} is one of {', '.join(sorted(known))}, not {new[0]}.")
    return grids


def as_flag(key: str, value: Any) -> str:
    """Return a setting as its flag, for the report's list of changes. `grids` and `tables` are only named."""
    return f"--{key}" if key in ("grids", "tables") else shlex.join([f"--{key}", *map(str, as_list(value))])


def load_study(names: list[str], flags: dict[str, Any]) -> Study:
    """Load and check a study from its name or file, any further files, and the flags."""
    paths = [find_file(name, "studies") for name in names]
    layers = [layer for path in paths for layer in file_layers(path)]
    layers.append({key: Setting(value, f"--{key}") for key, value in flags.items()})
    given = {key: setting for layer in layers for key, setting in layer.items() if key in STUDY_KEYS}
    lists = {key: typed(key, given[key], list[str]) for key in LIST_KEYS if key in given}
    if "grids" not in given:
        raise InputError(f"{paths[0]}: a study needs grids, or `include` with the name of another study.")
    for layer in layers:
        if models := layer.pop("model_name_or_path", None):
            if "checkpoint_grid" not in given:
                raise InputError(
                    f"{models.origin}: this study compares arms. Name the off-the-shelf model with --published."
                )
            given["grids"] = given["checkpoint_grid"]
            lists["checkpoints"] = typed("model_name_or_path", models, list[str])
    axes = {name for grid in as_list(given["grids"].value) if isinstance(grid, dict) for name in grid}

    # Every other key narrows an axis, or is a setting for one task or arm, or is a setting for all jobs.
    study, chosen = Study(paths[0].stem), {}
    for layer in layers:
        for key, setting in layer.items():
            scope, name, inner = [*key.split(".", 2), "", ""][:3]  # as in `tasks.qqp.finetune.seed`
            axis = key.removeprefix("encoder.").removeprefix("data.")
            if axis in axes:
                chosen[axis] = setting
            elif scope in SCOPES and inner:
                study.scoped[scope, name] = overlay(study.scoped.get((scope, name), {}), settings_for(inner, setting))
            elif key not in STUDY_KEYS:
                study.settings = overlay(study.settings, settings_for(key, setting))
    later = {key: setting.value for layer in layers[1:] for key, setting in layer.items() if key != "title"}
    study.changes = [as_flag(key, value) for key, value in later.items()]
    study.title = typed("title", given["title"], str) if "title" in given else study.name
    study.seeds = typed("seeds", given["seeds"], list[int]) if "seeds" in given else study.seeds
    if not study.seeds or min(study.seeds) < 0 or study.seeds == [0]:
        raise InputError(f"{given['seeds'].origin}: seeds is how many seeds to run, or a list of several seeds.")
    if "pretraining_seeds" in given:
        study.pretraining_seeds = typed("pretraining_seeds", given["pretraining_seeds"], bool)
    if "search_seeds" in given:
        study.search_seeds = typed("search_seeds", given["search_seeds"], Count)
    study.grids = read_grids(given["grids"], lists, chosen)
    study.layouts = read_layouts(given.get("tables"), [list(grid) for grid in study.grids])
    return study
