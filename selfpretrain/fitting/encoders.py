"""Which published encoder `fit --published` takes. recipes/encoders.yaml has those that `auto` chooses from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml
from huggingface_hub import ModelCard, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.utils import httpx
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.fitting.job import USUAL_OUTSIDE_SHARE
from selfpretrain.fitting.sizing import text_lengths
from selfpretrain.kinds import KINDS
from selfpretrain.machine import cores
from selfpretrain.modeling.loading import model_file
from selfpretrain.recipe.layers import RECIPES
from selfpretrain.recipe.merge import Recipe
from selfpretrain.runs.hardware import has_accelerator, has_native_bf16
from selfpretrain.runs.starts import commit_of
from selfpretrain.storage import id_and_commit
from selfpretrain_runtime.words import words_in

AUTO = "auto"
ENGLISH_SHARE = 0.22  # of a text's words are English stop words. English prose has a third or more, others a tenth.
# Operations a second. They are assumed and not measured, so that one machine always makes the same choice.
A_CORE, A_CORE_WITH_BF16, A_GPU, MOST_CORES = 45e9, 110e9, 5e12, 8
EPOCHS = 3
SCORINGS = 2  # of the held-out rows: by the frozen encoder, and by the finetuned one


@dataclass
class Listed:
    name: str
    commit: str
    licence: str
    cost: float
    english: bool = False
    kinds: tuple[str, ...] = ()
    most_labels: float = np.inf
    most_classes: float = np.inf
    enough_rows: int = 24_000

    @property
    def pinned(self) -> str:
        return f"{self.name}@{self.commit}"


def listed_encoders() -> list[Listed]:
    return [Listed(**row) for row in yaml.safe_load((RECIPES / "encoders.yaml").read_bytes())]


def is_english(task: TaskData) -> bool:
    """Terse or mixed text counts as another language, whose encoders know English too."""
    texts = (text for row in task.corpus[0].subset(2000, 0).examples() for text in KINDS[task.kind].texts(row))
    words = [word for text in texts for word in words_in(text[:1000].lower()) if word.isalpha()]
    return sum(word in ENGLISH_STOP_WORDS for word in words) >= ENGLISH_SHARE * len(words)


def operations_a_second(on_cpu: bool) -> float:
    if has_accelerator() and not on_cpu:
        return A_GPU
    return min(cores(), MOST_CORES) * (A_CORE_WITH_BF16 if has_native_bf16(True) else A_CORE)


def choose(task: TaskData, recipe: Recipe, operations: float) -> Listed:
    """A weight takes two operations a token to apply, and six to train."""
    labels, english = len(task.finetuning_rows("train", recipe)), is_english(task)
    held_out = sum(len(task.finetuning_rows(role, recipe)) for role in ("validation", "test"))
    tokens_a_row = np.minimum(text_lengths(task), 256).mean()
    scoring = 2 * SCORINGS * held_out * (A_CORE_WITH_BF16 / A_CORE if has_native_bf16(True) else 1)  # in float32
    classes = len(task.classes) if task.kind == "classification" else 0

    def suits(own: Listed) -> bool:
        is_for_task = own.english == english and task.kind in (own.kinds or [task.kind])
        return is_for_task and labels <= own.most_labels and classes <= own.most_classes

    def work_of(own: Listed) -> float:
        return float(1e6 * own.cost * tokens_a_row * (6 * min(EPOCHS * labels, own.enough_rows) + scoring))

    suited = list(filter(suits, listed_encoders()))
    affordable = [own for own in suited if work_of(own) <= operations]
    return affordable[0] if affordable else min(suited, key=lambda own: own.cost)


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


def settled(asked: str, task: TaskData, recipe: Recipe, seconds: float) -> str:
    """A folder, or a Hub id with its commit."""
    if asked == AUTO:
        operations = USUAL_OUTSIDE_SHARE * seconds * operations_a_second(recipe.finetune.asked.use_cpu)
        asked = choose(task, recipe, operations).pinned
    if Path(asked).is_dir() or asked.startswith((".", "/", "~")):
        return asked
    check_reachable(asked)
    commit = commit_of(asked)
    return f"{id_and_commit(asked)[0]}@{commit}" if commit else asked


def licence_of(name: str) -> str:
    if listed := [own for own in listed_encoders() if own.pinned == name]:
        return listed[0].licence
    try:
        card = model_file(name, "README.md")
        return str(card and ModelCard.load(card, ignore_metadata_errors=True).data.get("license") or "not stated")
    except (ValueError, yaml.YAMLError):
        return "not stated"
