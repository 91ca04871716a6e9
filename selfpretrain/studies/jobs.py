"""The jobs of a study. Each is an ordinary script command, named by a digest of all that decides its result."""

import dataclasses
import functools
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfpretrain.config.identity import is_incidental, result_settings
from selfpretrain.config.merge import Recipe, load_recipe, without_unset
from selfpretrain.config.schema import FILE_KEYS, HUB_PREFIX, STAGES, Data
from selfpretrain.config.script_code import edited_digest
from selfpretrain.config.scripts import script_file, stage_of
from selfpretrain.data.readers.files import expand
from selfpretrain.errors import InputError
from selfpretrain.models.checkpoint_origin import is_outdated
from selfpretrain.records import RESULT
from selfpretrain.storage import digest, file_digest
from selfpretrain.studies.cost import Cost, estimate
from selfpretrain.studies.definition import Settings, as_list
from selfpretrain.training.runs.identity import model_identity

LINKS = Path("runs", "jobs")  # shared by all studies, like the runs that they point to
DESCRIPTIVE_KEYS = ("download", "expected_rows", "expected_mib")  # data keys that cannot change a result


@dataclass
class Job:
    """One run of a training script."""

    name: str
    script: str
    arguments: list[str]
    depends_on: str | None  # the name of the pretraining job that it starts from
    cost: Cost
    missing: list[str]  # a message for each data file that is not there yet
    scripts: str | None = None  # the folder of the user's edited scripts
    objective_choice: str = ""  # a message that says which pretraining objective is used, and why

    @property
    def link(self) -> Path:
        """The symbolic link that the run leaves to its folder, whose name is not known beforehand."""
        return LINKS / self.name

    @property
    def finished(self) -> bool:
        """Whether it left a result, and the Hub has no newer commit of a model that it descends from."""
        return (self.link / RESULT).is_file() and not is_outdated(self.link)

    @property
    def argv(self) -> list[str]:
        return [*self.arguments, "--link", str(self.link)]

    @property
    def command(self) -> str:
        """The job as a shell command."""
        scripts_flag = ["--scripts", self.scripts] if self.scripts else []
        return shlex.join(["selfpretrain", self.script, *self.argv, *scripts_flag])


def stage_settings(settings: Settings, stage: str) -> Settings:
    """Return the settings that a job of one stage needs."""
    others = tuple(f"{name}." for name in (*STAGES, "corpus") if name != stage)
    return {key: value for key, value in settings.items() if key != "corpus" and not key.startswith(others)}


def affects_result(key: str, stage: str) -> bool:
    """Return whether a dotted key can change the result of a stage."""
    section, _, name = key.partition(".")
    return section == stage and not is_incidental(name)


def recipe_of(settings: Settings) -> Recipe:
    """Return the recipe that a job with these settings would load."""
    flags = {key: value for key, value in settings.items() if key.partition(".")[0] not in ("recipe", "corpus")}
    return load_recipe(settings.get("recipe"), flags, stage="finetune")


def script_arguments(settings: Settings) -> list[str]:
    """Turn one stage's settings into the arguments of a script."""
    words = [settings["recipe"]] if "recipe" in settings else []
    for key, value in settings.items():
        flag = "--" + (key if key.startswith("tasks.") else key.split(".", 1)[-1])
        values = [json.dumps(item) if item is None or isinstance(item, dict) else str(item) for item in as_list(value)]
        if key != "recipe":
            looks_like_flag = len(values) == 1 and values[0].startswith("--")
            words += [f"{flag}={values[0]}"] if looks_like_flag else [flag, *values]
    return words


def missing_files(data: Data) -> list[str]:
    """Return a message for each local data file that is missing, and the recipe's advice on where to get them."""
    names = [name for key in FILE_KEYS for name in getattr(data, key) or [] if not name.startswith(HUB_PREFIX)]
    if data.test_label_file and data.test_file:  # its path is relative to the test file's folder
        names.append(str(Path(data.test_file[0]).parent / data.test_label_file))
    problems = []
    for name in names:
        try:
            expand([name])
        except InputError as error:
            problems.append(str(error))
    if problems and data.download:
        problems.append(data.download)
    return problems + [problem for task in data.tasks or [] for problem in missing_files(task)]


class Jobs:
    """A study's jobs, without duplicates. Local files and models count by content, so changed data means new jobs."""

    def __init__(self, scripts: str | None = None) -> None:
        self.scripts = scripts
        self.edit_digest = functools.cache(lambda script: edited_digest(script_file(script, scripts)))
        self.by_key: dict[str, Job] = {}
        self.file_digest, self.model_identity = functools.cache(file_digest), functools.cache(model_identity)

    def contents(self, name: str) -> list[str]:
        """Return the digest of each file that a name matches."""
        try:
            return [self.file_digest(path) for path in expand([name])]
        except InputError:  # on the Hub, or missing, which its job will report
            return [name]

    def data_key(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return what identifies a recipe's data: its settings, with each file's digest in place of its name."""
        key = {name: value for name, value in without_unset(values).items() if name not in DESCRIPTIVE_KEYS}
        if "test_label_file" in key and "test_file" in key:
            key["test_label_file"] = self.contents(str(Path(key["test_file"][0]).parent / key["test_label_file"]))
        key |= {name: list(map(self.contents, key[name])) for name in FILE_KEYS if name in key}
        return key | {"tasks": list(map(self.data_key, key.get("tasks", [])))}

    def add(self, script: str, settings: Settings, recipe: Recipe, after: Job | None, about: list[str]) -> Job:
        """Return the job that runs a script with these settings, and add it unless an equal one is there already.

        `after` is the pretraining job that it starts from, and `about` holds words for its name.
        """
        stage = stage_of(script)
        encoder = recipe.section("encoder")
        published = encoder.pop("published", None)  # it counts only for a job that starts from it
        checkpoints = [
            recipe.stage(stage).model_name_or_path,
            published if recipe.stage(stage).init == "published" else None,
        ]
        start = after.name if after else list(map(self.model_identity, checkpoints))
        data = self.data_key(dataclasses.asdict(recipe.data))
        code = " ".join(filter(None, [script, self.edit_digest(script)]))  # an unedited script has no digest
        identity: list[Any] = [code, encoder, data, result_settings(recipe, stage), start]
        # Defaults may adapt to the checkpoint where the same values set by hand do not, so it matters which were set.
        if recipe.follows_checkpoint:
            identity.append(sorted(key for key in recipe.chosen or () if affects_result(key, stage)))
        key = digest(identity)[:10]
        if key not in self.by_key:
            slugs = [re.sub(r"[^\w.]+", "-", Path(word).stem)[:30] for word in about if word]
            name = "-".join([stage, *slugs, key])
            arguments = script_arguments(stage_settings(settings, stage))
            cost, missing = estimate(recipe, stage), missing_files(recipe.data)
            depends_on = after.name if after else None
            self.by_key[key] = Job(name, script, arguments, depends_on, cost, missing, self.scripts)
        return self.by_key[key]
