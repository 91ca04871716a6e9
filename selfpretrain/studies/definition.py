"""Read a study: its file, then any further files, then the flags. Later ones win."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selfpretrain.config.keys import checked, own_keys, trainer_keys, typed
from selfpretrain.config.layers import Setting, as_text, compose, entries, find_file
from selfpretrain.config.merge import DISPLACES
from selfpretrain.config.schema import SECTIONS, STAGES
from selfpretrain.errors import InputError, suggestion
from selfpretrain.studies.layout import Layout, read_layouts

Settings = dict[str, Any]  # by dotted key, as text
Axis = dict[str, Settings]  # by label

NAMES = ("recipe", "model", "task", "arm", "corpus")  # `corpus` is the task whose text is pretrained on
LISTS = ("sets", "glue_sets", "checkpoints")
OWN_KEYS = ("title", "include", "seeds", "grids", "checkpoint_grid", "tables", "sets", "glue_sets")
SCOPES = ("tasks", "arms")
PER_JOB = {
    "output_dir": "each job gets a folder of its own",
    "link": "each job gets a link of its own",
    "hub_model_id": "each job is pushed under its folder's name",
    "hub_token": "it would be written into the plan; set HF_TOKEN",
}


@dataclass
class Study:
    name: str
    title: str = ""
    seeds: list[int] = field(default_factory=lambda: [1])  # one number is a count
    grids: list[dict[str, Axis]] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)
    settings: Settings = field(default_factory=dict)
    scoped: dict[tuple[str, str], Settings] = field(default_factory=dict)  # by ("tasks" or "arms", its name)
    changes: list[str] = field(default_factory=list)  # what the later layers set, for the report


def overlay(*layers: Settings) -> Settings:
    merged: Settings = {}
    for layer in layers:
        displaced = {other for key, value in layer.items() if value is not None for other in DISPLACES.get(key, ())}
        merged = {key: value for key, value in merged.items() if key not in displaced} | layer
    return merged


def settings_for(key: str, setting: Setting) -> Settings:
    """A study runs both stages, so a key that names neither, and that both have, goes to both."""
    if key in NAMES:
        if not isinstance(setting.value, str):
            raise InputError(f"{setting.origin}: {key} takes one name here.")
        return {key: setting.value}
    if reason := PER_JOB.get(key.rpartition(".")[2]):
        raise InputError(f"{setting.origin}: a study cannot set {key}; {reason}.")
    if key.startswith("corpus."):
        checked(key.replace("corpus", "data", 1), setting, True)
        return {key: setting.value}
    if "." not in key and key not in trainer_keys() and not any(key in own_keys(name) for name in SECTIONS):
        known = [*OWN_KEYS, *trainer_keys(), *(own for name in SECTIONS for own in own_keys(name))]
        raise InputError(f"{setting.origin}: unknown key {key}.{suggestion(key, known)}")
    homes = [name for name in SECTIONS if key in own_keys(name)] or STAGES
    keys = [key] if "." in key else [f"{home}.{key}" for home in homes]
    for dotted in keys:
        checked(dotted, setting, True)
    return dict.fromkeys(keys, setting.value)


def flatten(key: str, node: Any, origin: str, path: Path) -> dict[str, Setting]:
    """Sections, and the entries under `tasks` and `arms`, open into dotted keys."""
    words = key.split(".")
    opens = words[-1] in SECTIONS and len(words) in (1, 3) or words[0] in SCOPES and len(words) < 3
    opens |= words[-1] == "extra"
    if not opens:
        return {key: Setting(as_text(node, path), origin)}
    inner = [flatten(f"{key}.{name}", value, place, path) for name, place, value in entries(node, path)]
    return {name: setting for part in inner for name, setting in part.items()}


def file_layers(path: Path, seen: tuple[Path, ...] = ()) -> list[dict[str, Setting]]:
    layer: dict[str, Setting] = {}
    for key, origin, node in entries(root, path) if (root := compose(path)) else []:
        layer |= flatten(key, node, origin, path)
    if not (included := layer.pop("include", None)):
        return [layer]
    base = find_file(str(included.value), "studies", path)
    if base.resolve() in (seen := (*seen, path.resolve())):
        raise InputError(f"{included.origin}: {base} includes itself.")
    return [*file_layers(base, seen), layer]


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def read_axis(name: str, values: Any, origin: str, lists: dict[str, list[str]]) -> Axis:
    """A list of one key's values, the name of such a list, or a map from labels to settings."""
    if isinstance(values, dict):
        if not all(isinstance(own, dict) for own in values.values()):
            raise InputError(f"{origin}: each label of the axis {name} needs a map of settings.")
        return {
            label: overlay(*(settings_for(key, Setting(value, origin)) for key, value in own.items()))
            for label, own in values.items()
        }
    if values == "checkpoints":
        return {model: {"finetune.model_name_or_path": model} for model in lists["checkpoints"]}
    if values in LISTS and values not in lists:
        raise InputError(f"{origin}: the axis {name} runs over {values}, which the study does not list.")
    values = lists[values] if values in LISTS else listed(values)
    return {str(value).removesuffix(".yaml"): settings_for(name, Setting(value, origin)) for value in values}


def read_grids(given: Setting, lists: dict[str, list[str]], chosen: dict[str, Setting]) -> list[dict[str, Axis]]:
    """`chosen` narrows axes to the labels that it lists. New labels are added to those axes that are lists."""
    written = listed(given.value)
    if not written or not all(isinstance(grid, dict) and grid for grid in written):
        raise InputError(f"{given.origin}: a grid maps each axis to its values.")
    grids = [{name: read_axis(name, values, given.origin, lists) for name, values in grid.items()} for grid in written]
    for name, setting in chosen.items():
        wanted, known = listed(setting.value), {label for grid in grids for label in grid.get(name, ())}
        new = [value for value in wanted if value not in known]
        for grid, source in zip(grids, written, strict=True):
            if name in grid:
                added = {} if isinstance(source[name], dict) else read_axis(name, new, setting.origin, lists)
                grid[name] = {label: own for label, own in grid[name].items() if label in wanted} | added
        if new and all(isinstance(source.get(name, {}), dict) for source in written):
            raise InputError(f"{setting.origin}: {name} is one of {', '.join(sorted(known))}, not {new[0]}.")
    return grids


def as_flag(key: str, value: Any) -> str:
    return f"--{key}" if key in ("grids", "tables") else shlex.join([f"--{key}", *map(str, listed(value))])


def load_study(names: list[str], flags: dict[str, Any]) -> Study:
    paths = [find_file(name, "studies") for name in names]
    layers = [layer for path in paths for layer in file_layers(path)]
    layers.append({key: Setting(value, f"--{key}") for key, value in flags.items()})
    own = {key: setting for layer in layers for key, setting in layer.items() if key in OWN_KEYS}
    lists = {key: typed(key, own[key], list[str]) for key in LISTS if key in own}
    if "grids" not in own:
        raise InputError(f"{paths[0]}: a study needs grids, or `include` with the name of another study.")
    for layer in layers:
        if models := layer.pop("model_name_or_path", None):
            if "checkpoint_grid" not in own:
                raise InputError(
                    f"{models.origin}: this study compares arms. Name the off-the-shelf model with --published."
                )
            own["grids"], lists["checkpoints"] = own["checkpoint_grid"], typed("model_name_or_path", models, list[str])
    axes = {name for grid in listed(own["grids"].value) if isinstance(grid, dict) for name in grid}

    study, chosen = Study(paths[0].stem), {}
    for layer in layers:
        for key, setting in layer.items():
            scope, name, inner = [*key.split(".", 2), "", ""][:3]
            if (axis := key.removeprefix("encoder.").removeprefix("data.")) in axes:
                chosen[axis] = setting
            elif scope in SCOPES and inner:
                study.scoped[scope, name] = overlay(study.scoped.get((scope, name), {}), settings_for(inner, setting))
            elif key not in OWN_KEYS:
                study.settings = overlay(study.settings, settings_for(key, setting))
    later = {key: setting.value for layer in layers[1:] for key, setting in layer.items() if key != "title"}
    study.changes = [as_flag(key, value) for key, value in later.items()]
    study.title = typed("title", own["title"], str) if "title" in own else study.name
    study.seeds = typed("seeds", own["seeds"], list[int]) if "seeds" in own else study.seeds
    if min(study.seeds, default=-1) < (len(study.seeds) == 1):
        raise InputError(f"{own['seeds'].origin}: seeds is how many to run, or a list of several.")
    study.grids = read_grids(own["grids"], lists, chosen)
    study.layouts = read_layouts(own.get("tables"), [list(grid) for grid in study.grids])
    return study
