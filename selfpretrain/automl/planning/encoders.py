"""Find the published encoders that suit a task. `--published auto` chooses from recipes/encoders.yaml."""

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
# A text is English if this share of its words are English stop words. Prose has a third, other languages a tenth.
ENGLISH_SHARE = 0.22
WEIGHTS_PER_LAYER = 12  # times the square of the hidden size: 4 for attention, and 8 for the feed-forward layers


def is_english(task: TaskData) -> bool:
    """Return whether the text is English. Terse or mixed text is not, which is safe: multilingual encoders read it."""
    texts = (text for row in task.corpus[0].subset(2000, seed=0).examples() for text in KINDS[task.kind].texts(row))
    words = [word for text in texts for word in words_in(text[:1000].lower()) if word[0].isalpha()]
    return sum(word in ENGLISH_STOP_WORDS for word in words) >= ENGLISH_SHARE * len(words)


def listed_rows() -> list[dict[str, Any]]:
    """Return the entries of recipes/encoders.yaml."""
    return list(yaml.safe_load((RECIPES / "encoders.yaml").read_bytes()))


def encoder_of(row: dict[str, Any]) -> Encoder:
    """Return the encoder that an entry of recipes/encoders.yaml describes."""
    keys = ("weights", "licence", "enough_rows", "frozen_rows", "finetuned_on")
    return Encoder(f"{row['name']}@{row['commit']}", **{key: row[key] for key in keys if key in row})


def names_of_data(recipe: Recipe) -> str:
    """Return the data's paths and Hub id as lower-case letters and slashes, to be searched for a data set's name."""
    data = recipe.data
    files = [*(data.train_file or []), *(data.validation_file or []), *(data.test_file or [])]
    return re.sub("[^a-z/]", "", "/".join([data.dataset_name or "", data.dataset_config_name or "", *files]).lower())


def listed_for(recipe: Recipe, task: TaskData) -> list[Encoder]:
    """Return the encoders of recipes/encoders.yaml that suit the language and the task, the best first."""
    labels = len(task.finetuning_rows("train", recipe))
    english, classes = is_english(task), len(task.classes) if task.kind == "classification" else 0

    def suits(row: dict[str, Any]) -> bool:
        is_for_task = task.kind in row.get("kinds", [task.kind]) and (task.is_paired or not row.get("pairs"))
        is_small = labels <= row.get("most_labels", math.inf) and classes <= row.get("most_classes", math.inf)
        has_seen_data = any(name in names_of_data(recipe) for name in row.get("saw", []))
        return row.get("english", False) == english and is_for_task and is_small and not has_seen_data

    return [encoder_of(row) for row in listed_rows() if suits(row)]


def check_reachable(name: str) -> None:
    """Fail at once if a model is neither cached nor on the Hub. Its client would retry each file for half a minute."""
    repository, commit = id_and_commit(name)
    try:
        if not isinstance(try_to_load_from_cache(repository, "config.json", revision=commit), str):
            get_hf_file_metadata(hf_hub_url(repository, "config.json", revision=commit))
    except (OSError, ValueError, httpx.HTTPError) as error:
        revision = f" --revision {commit}" if commit else ""
        raise InputError(
            f"--published: {repository} is not a folder, and cannot be downloaded ({str(error).splitlines()[0]}). "
            f"Fetch it on another machine with `hf download {repository}{revision} --local-dir FOLDER`, "
            "and pass --published FOLDER."
        ) from None


def pin_commit(name: str) -> str:
    """Return a Hub id as ID@COMMIT. A folder, or `auto`, is returned as it is."""
    if name == AUTO or Path(name).is_dir() or name.startswith((".", "/", "~")):
        return name
    check_reachable(name)
    commit = commit_of(name)
    return f"{id_and_commit(name)[0]}@{commit}" if commit else name


def allowed_encoders(recipe: Recipe, task: TaskData) -> tuple[Encoder, ...]:
    """Return what `--published` allows: the listed encoders that suit the task, or the one that it names."""
    if not (name := recipe.fit.published_encoder):
        return ()
    if name == AUTO:
        return tuple(listed_for(recipe, task))
    config = load_config(name)
    weights = WEIGHTS_PER_LAYER * config.num_hidden_layers * config.hidden_size**2 / 1e6
    licences = {encoder.name: encoder.licence for encoder in map(encoder_of, listed_rows())}
    return (Encoder(name, weights, licences.get(name) or stated_licence(name) or NOT_STATED),)


def download_and_check(setup: Setup, recipe: Recipe, task: TaskData) -> dict[str, int]:
    """Download and load every checkpoint that the fit will use. Return the number of parameters of each, by name."""
    counts = {}
    for name in filter(None, [*(encoder.name for encoder in setup.encoders), recipe.fit.against, recipe.fit.tapt_run]):
        from selfpretrain.automl.learners.published import check_published  # slow, and most fits have no checkpoint

        is_published = name not in (recipe.fit.against, recipe.fit.tapt_run)
        counts[name] = check_published(pin_commit(name) if is_published else name, task)
    for encoder in setup.encoders:
        millions = counts[encoder.name] / 1e6
        log.info(
            "Published encoder: %s, %.0f million weights, licence %s.", origin_of(encoder), millions, encoder.licence
        )
    return counts


def origin_of(encoder: Encoder) -> str:
    """Return the name of an encoder in a summary: that of its outside weights, or else of its folder."""
    return (outside_weights(encoder.name) or [Path(encoder.name).name])[0]
