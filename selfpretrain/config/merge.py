"""Merge the layers into one checked recipe: defaults, model, task, arm, the file, the flags.

A "stored" recipe is the recipe.yaml that `to_yaml` writes. It says `merged: true`, and takes no defaults or parts.
"""

import dataclasses
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import yaml

from selfpretrain.config.keys import checked, current_key, flag_key, own_keys
from selfpretrain.config.layers import RECIPES, Layer, Setting, default_layers, find_file, read_layer
from selfpretrain.config.schema import (
    FILE_KEYS,
    HUB_PREFIX,
    PARTS,
    RETIRED_KEYS,
    SECTIONS,
    STAGES,
    Data,
    Encoder,
    Finetune,
    Fit,
    Pretrain,
)
from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError, suggestion
from selfpretrain.storage import id_and_commit, read_json

TASK_LIST = "data.tasks"
DEFAULT_MODEL = "tiny"
# A stored recipe gives these as absolute paths, if they name something on the disk.
PATH_KEYS = "model_name_or_path generator_name_or_path pretrained published_encoder tapt_run against".split()
PATH_KEYS += ["tokenizer_name", "config_name", "sides_file", "output_dir"]
READING_LENGTHS = [f"finetune.{key}" for key in ("max_seq_length", "doc_stride", "windows", "max_answer_length")]
CORPUS_KEYS = "corpora equal_corpora unlabeled_file outside_file outside_size max_corpus_mb".split()
# The keys of the section `data` that the tasks under `data.tasks` do not inherit.
OUTER_ONLY = [f"data.{key}" for key in ("name", *CORPUS_KEYS)]
# Setting the key on the left clears what lower layers said about its alternative.
DISPLACES = {
    "data.train_file": tuple(f"data.dataset_{key}" for key in ("name", "config_name", "revision", "folder")),
    "data.dataset_name": ("data.train_file", "data.dataset_revision", "data.dataset_folder"),
    "finetune.learning_rate": ("finetune.learning_rates",),
    "finetune.num_train_epochs": ("finetune.epoch_counts",),
    "finetune.layer_decay": ("finetune.random_layer_decay", "finetune.layer_decay_steps"),
    "encoder.vocabulary": ("encoder.tokenizer_name",),
    "encoder.tokenizer_name": ("encoder.vocabulary",),
    **{f"{stage}.num_train_epochs": (f"{stage}.max_steps", f"{stage}.revised_ends") for stage in STAGES},
    "finetune.max_steps": ("finetune.revised_ends",),
    "pretrain.max_steps": ("pretrain.revised_ends", "pretrain.extended_at"),
}


def without_unset(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def absolute(name: str) -> str:
    return name if name.startswith(HUB_PREFIX) else str(Path(name).expanduser().absolute())


@dataclass
class Recipe:
    """The merged and checked settings of both stages."""

    parts: dict[str, str]  # the names of its model, task and arm
    encoder: Encoder
    data: Data
    pretrain: Pretrain
    finetune: Finetune
    fit: Fit
    file: str | None = None
    flags: dict[str, Any] = dataclasses.field(default_factory=dict)  # by dotted key
    origins: dict[str, str] = dataclasses.field(default_factory=dict)  # the flag or line of each key that the user set
    chosen: set[str] | None = None  # the keys not left to defaults.yaml. None in a stored recipe, which sets them all.
    by_kind: dict[tuple[str, str], Any] = dataclasses.field(default_factory=dict)  # by kind of task and dotted key

    def suit(self, kind: str | None) -> None:
        """Apply the settings that stand under this kind of task. The kind may be known only once the data is read."""
        for (wanted, dotted), value in self.by_kind.items():
            section, _, key = dotted.partition(".")
            if wanted == kind:
                self.put(section, key, value)
                self.chosen = None if self.chosen is None else self.chosen | {dotted}

    def put(self, section: str, key: str, value: Any) -> None:
        """Set one key, whether it is the package's own or Trainer's."""
        if section in STAGES and key not in own_keys(section):
            self.stage(section).trainer[key] = value
        else:
            setattr(getattr(self, section), key, value)

    def fill(self, stage: str, settings: dict[str, Any]) -> None:
        """Set each of these keys, unless a part, the recipe's file or a flag has set it."""
        for key, value in settings.items():
            if self.chosen is not None and f"{stage}.{key}" not in self.chosen:
                self.put(stage, key, value)

    @property
    def follows_checkpoint(self) -> bool:
        """Whether the keys that were left to defaults.yaml are fitted to the checkpoint, as no model part applies."""
        return self.chosen is not None and "model" not in self.parts

    def stage(self, name: str) -> Pretrain | Finetune:
        return self.pretrain if name == "pretrain" else self.finetune

    def section(self, name: str) -> dict[str, Any]:
        """Return the keys of one section that are set, Trainer's among them."""
        values = dataclasses.asdict(getattr(self, name))
        trainer = values.pop("trainer", {})
        if values.get("tasks"):
            values["tasks"] = list(map(without_unset, values["tasks"]))
        return without_unset(values) | trainer

    def to_yaml(self) -> str:
        """Return the whole recipe as one file that runs from any folder, without `hub_token` and `link`."""
        sections = {name: values for name in SECTIONS if (values := self.section(name))}
        for values in (*sections.values(), *sections["data"].get("tasks", [])):
            values.pop("hub_token", None)
            values.pop("link", None)
            for key in set(FILE_KEYS) & set(values):
                values[key] = list(map(absolute, values[key]))
            for key in PATH_KEYS:
                if values.get(key) and (key == "output_dir" or Path(values[key]).exists()):
                    values[key] = str(Path(values[key]).absolute())
        for task in sections["data"].get("tasks", []):  # or a key that it has unset would take the outer value
            task |= {key: None for key in sections["data"] if key not in task and f"data.{key}" not in OUTER_ONLY}
        return yaml.safe_dump({"merged": True, **self.parts, **sections}, sort_keys=False, allow_unicode=True)

    def command(self, script: str, stage: str) -> str:
        """Return the command that runs another stage of this same recipe."""
        words = [self.file] if self.file else []
        for key, value in self.flags.items():
            if key.partition(".")[0] not in set(STAGES) - {stage} and not key.endswith(("hub_token", ".link")):
                values = value if isinstance(value, list) else ["null" if value is None else value]
                words += [f"--{key.removeprefix('data.')}", *map(str, values)]
        return shlex.join(["selfpretrain", script, *words])


def model_part_of(checkpoint: Setting | None) -> str | None:
    """Return the model part that one of our runs was made with. Its settings suit that checkpoint best."""
    folder = Path(str(checkpoint.value)) if checkpoint else None
    for stored in (folder / "recipe.yaml", folder.parent / "recipe.yaml") if folder and folder.is_dir() else ():
        if stored.is_file():  # the nearest decides: a published encoder's run has no part, but the fit around it has
            part = read_layer(stored).get("model")
            return str(part.value) if part and (RECIPES / "models" / f"{part.value}.yaml").is_file() else None
    return None


def part_layers(path: Path) -> list[Layer]:
    """Return a part's layer, after that of the shared settings which it names under `protocol`."""
    layer = read_layer(path)
    protocol = layer.pop("protocol", None)
    return [read_layer(find_file(str(protocol.value), "protocols", path)), layer] if protocol else [layer]


def named_checkpoint(written: Layer, arm: list[Layer], stage: str, follow_pretraining: bool) -> Setting | None:
    """Return the checkpoint that decides the model part. Finetuning takes the part that its own pretraining takes."""
    inits = [layer["finetune.init"].value for layer in (*arm, written) if "finetune.init" in layer]
    follows = follow_pretraining and inits[-1:] in ([], ["pretrained"])  # unset, `init` is `pretrained`
    pretraining = written.get("finetune.pretrained") or written.get("pretrain.model_name_or_path")
    return written.get(f"{stage}.model_name_or_path") or (pretraining if follows else None)


def published_start(written: Layer, arm: list[Layer]) -> Setting | None:
    """Return the model in `--published`, if the arm starts from a published model."""
    settings = {key: setting for layer in (*arm, written) for key, setting in layer.items()}
    inits = [settings[key].value for key in ("pretrain.init", "finetune.init") if key in settings]
    return written.get("encoder.published") if "published" in inits else None


def model_layers(parts: dict[str, str], published: Setting | None, path: Path | None) -> list[Layer]:
    """Return the model part's layers. A published model displaces a part that trains its own vocabulary."""
    layers = part_layers(find_file(parts["model"], "models", path)) if "model" in parts else []
    if not published or not any("encoder.vocabulary" in layer for layer in layers):
        return layers
    del parts["model"]
    # Every arm must still be scored on the same rows.
    data_layers = [{key: setting for key, setting in layer.items() if key.startswith("data.")} for layer in layers]
    if published_part := model_part_of(published):
        parts["model"] = published_part
    return [*model_layers(parts, None, path), *data_layers]


def trained_lengths(checkpoint: Setting | None, written: Layer) -> Layer:
    """Return the lengths that a finetuned run was trained with, if it is now only scored or made to predict."""
    file = Path(str(checkpoint and checkpoint.value), "config.json")
    trains = written.get("finetune.do_train") or not written.keys() & {"finetune.do_predict", "finetune.do_eval"}
    if trains or not file.is_file() or not (stored := file.with_name("recipe.yaml")).is_file():
        return {}
    kept = read_layer(stored) if "selfpretrain" in read_json(file) else {}  # only finetuning writes that key
    return {key: kept[key] for key in READING_LENGTHS if key in kept}


def stack_layers(
    path: Path | None, flags: Layer, stage: str, follow_pretraining: bool
) -> tuple[dict[str, str], list[Layer], Layer]:
    """Return the names of the parts, all the layers from the lowest up, and the settings that the user wrote.

    What stands in a shipped or a stored recipe does not count as written by the user.
    """
    file = {current_key(key): setting for key, setting in read_layer(path).items()} if path else {}
    file = {key: setting for key, setting in file.items() if key.replace("finetune.", "fit.") not in RETIRED_KEYS}
    merged = file.pop("merged", None) is not None
    parts = {name: str(s.value) for name in PARTS if (s := flags.get(name) or file.get(name)) and s.value is not None}
    if merged:
        # Its parts are in it already, and may have changed or gone since it was written.
        if fixed := [name for name in ("model", "task") if name in flags]:
            raise InputError(f"--{fixed[0]}: {path} is a merged recipe. Set the keys themselves instead.")
        arm = [read_layer(find_file(parts["arm"], "arms", path))] if "arm" in flags else []
        return parts, [file, *arm, flags], flags
    arm = part_layers(find_file(parts["arm"], "arms", path)) if "arm" in parts else []
    checkpoint = named_checkpoint(file | flags, arm, stage, follow_pretraining)
    if "model" not in parts and (model := model_part_of(checkpoint) if checkpoint else DEFAULT_MODEL):
        parts = {"model": model, **parts}
    named = model_layers(parts, published_start(file | flags, arm), path)
    named += [*(part_layers(find_file(parts["task"], "tasks", path)) if "task" in parts else []), *arm]
    is_shipped = path and path.resolve().is_relative_to(RECIPES)
    trained = trained_lengths((file | flags).get("finetune.model_name_or_path"), file | flags)
    return parts, [*default_layers(path), *named, trained, file, flags], flags if is_shipped else file | flags


def build_section(name: str, dotted: dict[str, Any]) -> Any:
    """Return a section's dataclass, from the merged values of the whole recipe."""
    values = {key.partition(".")[2]: value for key, value in dotted.items() if key.startswith(f"{name}.")}
    own = {key: value for key, value in values.items() if key in own_keys(name)}
    if name in STAGES:
        extra = {key.removeprefix("extra."): values.pop(key) for key in list(values) if key.startswith("extra.")}
        own["extra"] = without_unset(extra) or None
        own["trainer"] = {key: value for key, value in values.items() if key not in own_keys(name)}
    try:
        return SECTIONS[name](**own)
    except TypeError as error:  # Python's message ends in the names of the missing fields
        raise InputError(f"The merged recipe's {name} section lacks {str(error).rpartition(': ')[2]}.") from None


def merge_layers(layers: list[Layer], check_trainer: bool) -> dict[str, Any]:
    """Return the checked values by dotted key. A later layer wins."""
    values: dict[str, Any] = {}
    for layer in layers:
        typed = {
            key: checked(key, setting, check_trainer)
            for key, setting in layer.items()
            if key not in (*PARTS, TASK_LIST)
            and not key.startswith("tasks.")
            and not (key in SECTIONS and setting.value is None)  # a heading with nothing under it
        }
        displaced = {other for key in typed if typed[key] is not None for other in DISPLACES.get(key, ())}
        values = {key: value for key, value in values.items() if key not in displaced} | typed
    return values


def take_kinds_settings(layers: list[Layer], check_trainer: bool) -> dict[tuple[str, str], Any]:
    """Take out the settings that stand under a kind of task, such as `ner:`. Return those that no later layer sets."""
    found: dict[tuple[str, str], Any] = {}
    for layer in layers:
        overruled = {
            *layer,
            *(other for key in layer if layer[key].value is not None for other in DISPLACES.get(key, ())),
        }
        found = {(kind, key): value for (kind, key), value in found.items() if key not in overruled}
        for name in list(layer):
            kind, _, key = name.partition(".")
            if kind in get_args(Kind) and "." in key:
                found[kind, key] = checked(key, layer.pop(name), check_trainer)
    return found


def chosen_keys(layers: list[Layer], path: Path | None) -> set[str] | None:
    """Return the value of `Recipe.chosen`."""
    if path and "merged" in read_layer(path):
        return None
    shipped, copied, *others = layers  # the first two are those of `default_layers`
    edited = {key for key, setting in copied.items() if key not in shipped or setting.value != shipped[key].value}
    return edited.union(*others)


def task_list(layers: list[Layer], path: Path | None) -> list[Data] | None:
    """Return a data section for each entry of `data.tasks`.

    Its layers are the outer section, the entry's `task` part, the entry's own keys, and the flags `--tasks.NAME.KEY`.
    """
    every = {key: setting for layer in layers for key, setting in layer.items()}
    listed = every.get(TASK_LIST, Setting(None, ""))
    entries = listed.value if isinstance(listed.value, list) else [listed.value] if listed.value else []
    outer = {key: setting for key, setting in every.items() if key.startswith("data.") and key not in OUTER_ONLY}
    tasks: dict[str, Data] = {}
    for entry in entries:
        entry = dict(entry) if isinstance(entry, dict) else {"task": entry}
        part = entry.pop("task", None)
        name = str(entry.get("name") or Path(part or "").stem)
        if not re.fullmatch(r"[\w-]+", name) or name in tasks:
            raise InputError(f"{listed.origin}: each of the tasks needs its own `name`, of letters, digits, _ and -.")
        named = read_layer(find_file(part, "tasks", path)) if part else {}
        own = {f"data.{key}": Setting(value, f"{listed.origin}, task {name}") for key, value in entry.items()}
        prefix = f"tasks.{name}."
        flags = {
            f"data.{key.removeprefix(prefix)}": setting for key, setting in every.items() if key.startswith(prefix)
        }
        named = {key: setting for key, setting in named.items() if key.startswith("data.")}
        values = merge_layers([outer, named, own, flags], check_trainer=False) | {"data.name": name}
        tasks[name] = build_section("data", values)
    for key, setting in every.items():
        if key.startswith("tasks.") and (name := key.split(".")[1]) not in tasks:
            raise InputError(f"{setting.origin}: data.tasks has no task {name}.{suggestion(name, tasks)}")
        if tasks and key in ("data.train_file", "data.validation_file", "data.test_file", "data.dataset_name"):
            flag = f"--tasks.{next(iter(tasks))}.{key.removeprefix('data.')}"
            raise InputError(f"{setting.origin}: with data.tasks, name the task, as in {flag}.")
    return list(tasks.values()) or None


def model_name(parts: dict[str, str], values: dict[str, Any]) -> str:
    """Return what `{model}` stands for in a `hub_model_id`: the model, with the arm unless that is `self`."""
    start = values.get("pretrain.model_name_or_path") or ("model" not in parts and values.get("encoder.published"))
    model = Path(id_and_commit(start)[0]).name if start else Path(parts.get("model", "model")).stem
    arm = Path(parts.get("arm", "self")).stem
    return model if arm == "self" else f"{model}-{arm}"


def load_recipe(
    file: str | None, flags: dict[str, Any], stage: str, check_trainer: bool = True, follow_pretraining: bool = False
) -> Recipe:
    """Merge a recipe file, its parts and the flags. A flag that names no section belongs to `stage`.

    `check_trainer=False` leaves Trainer settings unchecked, which spares importing transformers.
    With `follow_pretraining`, finetuning takes the model part of the checkpoint that its pretraining started from.
    """
    path = find_file(file, "self") if file else None
    given = {flag_key(flag, stage): Setting(value, f"--{flag}") for flag, value in flags.items()}
    parts, layers, written = stack_layers(path, given, stage, follow_pretraining)
    by_kind = take_kinds_settings(layers, check_trainer)
    values = merge_layers(layers, check_trainer) | {TASK_LIST: task_list(layers, path)}
    if values.get("encoder.tokenizer_name") and "encoder.tokenizer_name" in given:
        values.setdefault("encoder.replace_tokenizer", True)  # so that the stored recipe means the same
    for key in (f"{stage}.hub_model_id" for stage in STAGES):
        if "{model}" in (repository := str(values.get(key))):
            values[key] = repository.replace("{model}", model_name(parts, values))
    sections = {name: build_section(name, values) for name in SECTIONS}
    dotted = {key: setting.value for key, setting in given.items()}
    origins = {key: setting.origin for key, setting in written.items()}
    chosen = chosen_keys(layers, path)
    return Recipe(parts, **sections, file=file, flags=dotted, origins=origins, chosen=chosen, by_kind=by_kind)
