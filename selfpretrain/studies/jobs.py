"""One job of a study: an ordinary script command, named after all that decides its result."""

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
from selfpretrain.studies.definition import Settings, listed
from selfpretrain.training.runs.jobs import model_identity

LINKS = Path("runs", "jobs")  # shared by all studies, like the runs that they point to
DESCRIPTIVE = ("download", "expected_rows", "expected_mib")


@dataclass
class Job:
    name: str
    script: str
    words: list[str]
    after: str | None  # the pretraining job that it starts from
    cost: Cost
    missing: list[str]  # a message for each data file that is not there yet
    scripts: str | None = None  # the folder of the user's own
    objective_choice: str = ""

    @property
    def link(self) -> Path:
        return LINKS / self.name

    @property
    def finished(self) -> bool:
        return (self.link / RESULT).is_file() and not is_outdated(self.link)

    @property
    def argv(self) -> list[str]:
        return [*self.words, "--link", str(self.link)]

    @property
    def command(self) -> str:
        return shlex.join(
            ["selfpretrain", self.script, *self.argv, *(["--scripts", self.scripts] if self.scripts else [])]
        )


def stage_settings(settings: Settings, stage: str) -> Settings:
    others = tuple(f"{name}." for name in (*STAGES, "corpus") if name != stage)
    return {key: value for key, value in settings.items() if key != "corpus" and not key.startswith(others)}


def is_deciding(key: str, stage: str) -> bool:
    section, _, name = key.partition(".")
    return section == stage and not is_incidental(name)


def recipe_of(settings: Settings) -> Recipe:
    flags = {key: value for key, value in settings.items() if key.partition(".")[0] not in ("recipe", "corpus")}
    return load_recipe(settings.get("recipe"), flags, "finetune")


def words_of(settings: Settings) -> list[str]:
    words = [settings["recipe"]] if "recipe" in settings else []
    for key, value in settings.items():
        flag = "--" + (key if key.startswith("tasks.") else key.split(".", 1)[-1])
        values = [json.dumps(item) if item is None or isinstance(item, dict) else str(item) for item in listed(value)]
        if key != "recipe":
            words += [f"{flag}={values[0]}"] if len(values) == 1 and values[0].startswith("--") else [flag, *values]
    return words


def missing_files(data: Data) -> list[str]:
    names = [name for key in FILE_KEYS for name in getattr(data, key) or [] if not name.startswith(HUB_PREFIX)]
    if data.test_label_file and data.test_file:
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
    """The jobs of a study, each once. Local files and models count by content, so changed data means new jobs."""

    def __init__(self, scripts: str | None = None) -> None:
        self.scripts = scripts
        self.edit = functools.cache(lambda script: edited_digest(script_file(script, scripts)))
        self.by_key: dict[str, Job] = {}
        self.file_digest, self.model_identity = functools.cache(file_digest), functools.cache(model_identity)

    def contents(self, name: str) -> list[str]:
        try:
            return [self.file_digest(path) for path in expand([name])]
        except InputError:  # on the Hub, or missing, which its job will report
            return [name]

    def data_key(self, values: dict[str, Any]) -> dict[str, Any]:
        key = {name: value for name, value in without_unset(values).items() if name not in DESCRIPTIVE}
        if "test_label_file" in key and "test_file" in key:
            key["test_label_file"] = self.contents(str(Path(key["test_file"][0]).parent / key["test_label_file"]))
        key |= {name: list(map(self.contents, key[name])) for name in FILE_KEYS if name in key}
        return key | {"tasks": list(map(self.data_key, key.get("tasks", [])))}

    def add(self, script: str, settings: Settings, recipe: Recipe, after: Job | None, about: list[str]) -> Job:
        stage = stage_of(script)
        encoder = recipe.section("encoder")
        starts = [recipe.stage(stage).model_name_or_path, encoder.pop("published", None)]
        if recipe.stage(stage).init != "published":
            starts[1] = None
        start = after.name if after else list(map(self.model_identity, starts))
        data = self.data_key(dataclasses.asdict(recipe.data))
        code = " ".join(filter(None, [script, self.edit(script)]))
        deciding: list[Any] = [code, encoder, data, result_settings(recipe, stage), start]
        if recipe.follows_checkpoint:  # a value that was chosen is another job than the same value by default
            deciding.append(sorted(key for key in recipe.chosen or () if is_deciding(key, stage)))
        key = digest(deciding)[:10]
        if key not in self.by_key:
            name = "-".join([stage, *(re.sub(r"[^\w.]+", "-", Path(word).stem)[:30] for word in about if word), key])
            words = words_of(stage_settings(settings, stage))
            cost, missing = estimate(recipe, stage), missing_files(recipe.data)
            self.by_key[key] = Job(name, script, words, after.name if after else None, cost, missing, self.scripts)
        return self.by_key[key]
