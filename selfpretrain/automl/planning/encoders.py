"""The published encoders that suit a task. recipes/encoders.yaml has those that `--published auto` chooses from."""

import logging
import math
import re
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.utils import httpx
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from selfpretrain.automl.planning.facts import Encoder
from selfpretrain.automl.planning.setup import Setup
from selfpretrain.config.layers import RECIPES
from selfpretrain.config.merge import Recipe
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.models.checkpoint_origin import commit_of, outside_weights
from selfpretrain.models.licences import NOT_STATED, stated_licence
from selfpretrain.models.loading import load_config
from selfpretrain.storage import id_and_commit
from selfpretrain.tasks import KINDS
from selfpretrain_runtime.words import words_in

log = logging.getLogger(__name__)

AUTO = "auto"
ENGLISH_SHARE = 0.22  # of a text's words are English stop words. English prose has a third or more, others a tenth.
WEIGHTS_A_LAYER = 12  # times the square of its width


def is_english(task: TaskData) -> bool:
    """Terse or mixed text counts as another language, whose encoders know English too."""
    texts = (text for row in task.corpus[0].subset(2000, 0).examples() for text in KINDS[task.kind].texts(row))
    words = [word for text in texts for word in words_in(text[:1000].lower()) if word[0].isalpha()]
    return sum(word in ENGLISH_STOP_WORDS for word in words) >= ENGLISH_SHARE * len(words)


def listed_rows() -> list[dict[str, Any]]:
    return list(yaml.safe_load((RECIPES / "encoders.yaml").read_bytes()))


def encoder_of(row: dict[str, Any]) -> Encoder:
    fields = {
        key: row[key] for key in ("weights", "licence", "enough_rows", "frozen_rows", "finetuned_on") if key in row
    }
    return Encoder(f"{row['name']}@{row['commit']}", **fields)


def names_of_data(recipe: Recipe) -> str:
    """Return the data's paths and Hub id, as lower-case letters and slashes alone."""
    data = recipe.data
    files = [*(data.train_file or []), *(data.validation_file or []), *(data.test_file or [])]
    return re.sub("[^a-z/]", "", "/".join([data.dataset_name or "", data.dataset_config_name or "", *files]).lower())


def listed_for(recipe: Recipe, task: TaskData) -> list[Encoder]:
    labels = len(task.finetuning_rows("train", recipe))
    english, classes = is_english(task), len(task.classes) if task.kind == "classification" else 0

    def suits(row: dict[str, Any]) -> bool:
        is_for_task = task.kind in row.get("kinds", [task.kind]) and task.is_paired >= row.get("pairs", False)
        is_small = labels <= row.get("most_labels", math.inf) and classes <= row.get("most_classes", math.inf)
        has_seen_it = any(name in names_of_data(recipe) for name in row.get("saw", []))
        return row.get("english", False) == english and is_for_task and is_small and not has_seen_it

    return [encoder_of(row) for row in listed_rows() if suits(row)]


def check_reachable(name: str) -> None:
    """The Hub's client would try again for half a minute, and for each file."""
    repository, commit = id_and_commit(name)
    try:
        if not isinstance(try_to_load_from_cache(repository, "config.json", revision=commit), str):
            get_hf_file_metadata(hf_hub_url(repository, "config.json", revision=commit))
    except (OSError, ValueError, httpx.HTTPError) as error:
        pinned = f" --revision {commit}" if commit else ""
        raise InputError(
            f"--published: {repository} is no folder, and cannot be downloaded ({str(error).splitlines()[0]}). "
            f"Fetch it on another machine with `hf download {repository}{pinned} --local-dir FOLDER`, "
            "and pass --published FOLDER."
        ) from None


def pinned(name: str) -> str:
    """Return a folder as it is, and a Hub id with its commit."""
    if name == AUTO or Path(name).is_dir() or name.startswith((".", "/", "~")):
        return name
    check_reachable(name)
    commit = commit_of(name)
    return f"{id_and_commit(name)[0]}@{commit}" if commit else name


def suited_encoders(recipe: Recipe, task: TaskData) -> tuple[Encoder, ...]:
    """Return what `--published` allows: the listed encoders that suit the task, or the one that it names."""
    if not (asked := recipe.fit.published_encoder):
        return ()
    if asked == AUTO:
        return tuple(listed_for(recipe, task))
    config = load_config(asked)
    weights = WEIGHTS_A_LAYER * config.num_hidden_layers * config.hidden_size**2 / 1e6
    licences = {own.name: own.licence for own in map(encoder_of, listed_rows())}
    return (Encoder(asked, weights, licences.get(asked) or stated_licence(asked) or NOT_STATED),)


def checked(setup: Setup, recipe: Recipe, task: TaskData) -> dict[str, int]:
    """Download and load every checkpoint that the fit will use. Returns the number of weights of each, by its name."""
    weights = {}
    for name in filter(None, [*(own.name for own in setup.encoders), recipe.fit.against, recipe.fit.tapt_run]):
        from selfpretrain.automl.learners.published import check_published

        is_published = name not in (recipe.fit.against, recipe.fit.tapt_run)
        weights[name] = check_published(pinned(name) if is_published else name, task)
    for own in setup.encoders:
        log.info(
            "Published encoder: %s, %.0f million weights, licence %s.",
            origin_of(own),
            weights[own.name] / 1e6,
            own.licence,
        )
    return weights


def origin_of(encoder: Encoder) -> str:
    """Return the name by which a summary knows it."""
    return (outside_weights(encoder.name) or [Path(encoder.name).name])[0]
