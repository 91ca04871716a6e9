"""Work out a run's identity, which is all that decides its result, and name its folder after that."""

import json
import re
from pathlib import Path
from typing import Any

from selfpretrain.config.identity import result_settings
from selfpretrain.config.merge import Recipe
from selfpretrain.data.task import TaskData
from selfpretrain.models.checkpoint_origin import commit_of, eased_layer_decay
from selfpretrain.records import IDENTITY, RESULT, read_stored
from selfpretrain.storage import digest, file_digest
from selfpretrain.training.runs.folder import checkpoints, differences

EASED_DECAY, COMMITS = "eased_layer_decay", "commits"  # keys of an identity

DIGEST = re.compile("[0-9a-f]{64}")  # a local model is this in an identity

MODEL_FILES = (
    "config.json",
    "model*.safetensors",
    "pytorch_model*.bin",
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "*.model",
)


def model_identity(name: str | None) -> str | None:
    """Return what stands for a model in a run's identity: the digest of a folder's files, or a Hub id."""
    if not name or not Path(name).is_dir():
        return name
    files = sorted({path for pattern in MODEL_FILES for path in Path(name).glob(pattern)})
    return digest({path.name: file_digest(path) for path in files})


def config_identity(name: str | None) -> str | None:
    """Return what stands for `config_name` in a run's identity: the digest of a local config, or else the name."""
    file = Path(name, "config.json") if name and Path(name).is_dir() else Path(name or "")
    return file_digest(file) if file.is_file() else name


def identity_of(recipe: Recipe, stage: str, task: TaskData, start: str | None) -> dict[str, Any]:
    """Return all that decides a run's result, by dotted key. Data counts by the rows that the run will see."""
    identity = {f"{stage}.{key}": value for key, value in result_settings(recipe, stage).items()}
    identity["start"] = model_identity(start)
    if stage == "finetune" and recipe.finetune.soft_targets and Path(recipe.finetune.soft_targets).is_file():
        identity["finetune.soft_targets"] = file_digest(Path(recipe.finetune.soft_targets))
    if not start:  # a checkpoint brings its own architecture
        for key, value in recipe.section("encoder").items():
            if not key.startswith(("published", "released")):  # these name the starts of other arms
                identity[f"encoder.{key}"] = value
        identity["encoder.config_name"] = config_identity(recipe.encoder.config_name)
    identity["encoder.tokenizer_name"] = model_identity(recipe.encoder.tokenizer_name)
    identity["encoder.replace_tokenizer"] = recipe.encoder.replace_tokenizer if start else None
    if stage == "pretrain" or not start:  # random weights may get a vocabulary that is trained on the corpus
        identity["data.corpus"] = [split.fingerprint(labels=False) for split in task.corpus]
    if stage == "pretrain":
        identity["pretrain.generator_name_or_path"] = model_identity(recipe.pretrain.generator_name_or_path)
    else:
        identity |= {f"data.{role}": split.fingerprint(labels=True) for role, split in task.splits.items()}
        identity |= {"data.kind": task.kind, "data.metric": recipe.data.metric, "data.labels": task.classes}
        identity |= {
            f"data.{name}": [place, part.kind, part.metric, part.classes]
            for place, (name, part) in enumerate(task.tasks.items())
        }
    if stage == "pretrain" or recipe.finetune.max_train_samples or recipe.finetune.max_eval_samples:
        identity["data.split_seed"] = recipe.data.split_seed  # it also draws samples, and orders text
    # The round trip makes it equal to what is read back from run.json.
    return json.loads(json.dumps({key: value for key, value in identity.items() if value is not None}))


def eased_decay_entry(recipe: Recipe, identity: dict[str, Any], start: str | None) -> dict[str, float]:
    """Return the identity's entry for the milder layer decay that a barely pretrained checkpoint gets.

    A stored run that began without that entry goes on without it.
    """
    given = recipe.finetune.trainer_settings.output_dir
    stored = read_stored(Path(given).expanduser() / IDENTITY) if given else None
    if stored and stored["identity"] == identity:
        return {}
    decay = eased_layer_decay(recipe.finetune, start)
    return {EASED_DECAY: decay} if decay else {}


def with_commits(recipe: Recipe, stage: str, identity: dict[str, Any]) -> dict[str, Any]:
    """Return the identity with the commits of its Hub models, since a model may change under its id.

    A stored run that is under way, or that recorded no commit, keeps the identity that it has.
    """
    names = [identity.get(key) for key in ("start", "encoder.tokenizer_name", "pretrain.generator_name_or_path")]
    commits = {name: commit for name in names if name and not DIGEST.fullmatch(name) and (commit := commit_of(name))}
    if not commits:
        return identity
    given = recipe.stage(stage).trainer_settings.output_dir
    for folder in [Path(given).expanduser()] if given else sorted(Path("runs", stage).glob("*")):
        stored_identity = (read_stored(folder / IDENTITY) or {}).get("identity", {})
        is_under_way = checkpoints(folder) and not (folder / RESULT).is_file()
        if stored_identity == identity or (is_under_way and differences(stored_identity, identity) == [COMMITS]):
            return dict(stored_identity)
    return identity | {COMMITS: commits}


def data_name(recipe: Recipe) -> str:
    """Return a short name for the recipe's data, for folders and model cards."""
    data = recipe.data
    files = data.train_file or data.validation_file or data.test_file or data.unlabeled_file or ["data"]
    path = Path(files[0]).absolute()
    stem = path.name.partition(".")[0]
    from_files = path.parent.name if stem in ("train", "dev", "test") else stem
    return (
        data.name or Path(recipe.parts.get("task") or data.dataset_config_name or data.dataset_name or from_files).stem
    )


def text_name(recipe: Recipe, stage: str) -> str:
    """Return a short name for the text that a stage trains on, which may be from outside the task."""
    if stage != "pretrain" or not recipe.data.outside_size:
        return data_name(recipe)
    arm = Path(recipe.parts.get("arm") or "outside").stem
    return arm if recipe.data.outside_size == "all" else f"{arm}-{data_name(recipe)}"


def run_folder(recipe: Recipe, stage: str, identity: dict[str, Any], start: str | None) -> Path:
    """Return `output_dir`, or else a folder under runs/ whose name ends in the digest of the identity."""
    if given := recipe.stage(stage).trainer_settings.output_dir:
        return Path(given).expanduser()
    ending = digest(identity)[:12]
    # The same data under another file name is the same run.
    if existing := sorted(Path("runs", stage).glob(f"*-{ending}")):
        return existing[0]
    model = Path(recipe.parts["model"]).stem if "model" in recipe.parts else Path(start or "model").name
    names = filter(None, (model, text_name(recipe, stage), recipe.stage(stage).variant))
    words = [re.sub(r"[^\w.]+", "-", name)[:40].strip("-") for name in names]
    return Path("runs", stage, "-".join([*words, ending]))
