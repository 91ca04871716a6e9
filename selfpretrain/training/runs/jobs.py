"""Which script does what, what it starts from, and where its run goes."""

import copy
import json
import logging
import re
import shlex
from pathlib import Path
from typing import Any

from selfpretrain.config.identity import result_settings
from selfpretrain.config.merge import Recipe
from selfpretrain.config.scripts import SCRIPTS, Objective, TaskOrTasks, stage_of
from selfpretrain.data.corpus.substitution import use_outside_text
from selfpretrain.data.task import TaskData, labels_needed, load_task
from selfpretrain.errors import InputError
from selfpretrain.models.checkpoint_origin import commit_of, eased_layer_decay, find_pretrained
from selfpretrain.records import IDENTITY, RESULT, read_stored
from selfpretrain.storage import digest, file_digest, read_json
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import ANSWERS
from selfpretrain.tasks.qa import longest_answer
from selfpretrain.training.runs.folder import checkpoints, differences

log = logging.getLogger(__name__)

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


def check_kind(script: str, kind: TaskOrTasks) -> None:
    """Refuse data that is for another script, and name that script."""
    if (right := KINDS[kind].script) != script:
        instead = f"run_{right}.py" if right else "a pretraining script, having no labels"
        raise InputError(f"The data's kind is {kind}, which is for {instead}, not run_{script}.py.")


def possible_objectives(recipe: Recipe) -> list[Objective]:
    """Return the pretraining objectives that can run this recipe. The one that it is made for comes first."""
    if recipe.pretrain.objective:
        return [recipe.pretrain.objective]
    if recipe.encoder.model_type != "electra":
        return ["mlm"]
    return ["mlm", "electra"] if recipe.pretrain.gist_weight else ["electra", "mlm"]


def objective_choice(recipe: Recipe) -> str:
    """Return a sentence that says which objective `fit` or `study` pretrains with, and why."""
    chosen, *others = possible_objectives(recipe)
    if not others:
        reason = "pretrain.objective says so" if recipe.pretrain.objective else "the model is not an ELECTRA"
        return f"Pretraining by {chosen.upper()}, as {reason}."
    reason = "pretrain.gist_weight is set" if recipe.pretrain.gist_weight else "pretrain.gist_weight is off"
    return (
        f"Pretraining by {chosen.upper()}, as {reason}. For the other objective, pass --pretrain.objective {others[0]}."
    )


def check_objective(script: str, recipe: Recipe) -> None:
    """Refuse a recipe that this pretraining script cannot run, and otherwise record the script's objective in it."""
    objective = recipe.pretrain.objective or SCRIPTS[script].objective
    if recipe.encoder.model_type not in (None, "electra") and not recipe.pretrain.model_name_or_path:
        objective = "mlm"
    if objective != SCRIPTS[script].objective:
        raise InputError(
            f"pretrain.objective is {objective}, which is for run_pretrain_{objective}.py, not run_{script}.py."
        )
    if recipe.pretrain.init == "none" and not recipe.pretrain.model_name_or_path:
        raise InputError(
            f"arm: {recipe.parts.get('arm')} has no pretraining. Run the finetuning script, or --arm self."
        )
    if recipe.pretrain.sentence_order and recipe.pretrain.layout != "packed":
        raise InputError("pretrain.sentence_order needs `layout: packed`, in which neighbours share a sequence.")
    recipe.pretrain.objective = objective


def load_data(script: str, recipe: Recipe) -> TaskData:
    """Read the splits and the pretraining text that this script needs."""
    data, pretraining = recipe.data, stage_of(script) == "pretrain"
    if not pretraining:
        task = load_labelled(script, recipe)
    elif data.outside_size and not (data.dataset_name or data.train_file or data.unlabeled_file or data.tasks):
        task = TaskData("text", {}, [], [], [])
    else:
        task = load_task(data, labels_needed(recipe, "pretrain"))
    # Finetuning reads the outside text only to find its pretraining run.
    if (data.outside_file or data.outside_size) and (pretraining or not recipe.finetune.model_name_or_path):
        use_outside_text(task, data)
        task.ignores_task = pretraining and data.outside_size == "all"
    if pretraining and recipe.pretrain.asked.do_train is False:
        if not task.of_role("validation"):
            raise InputError("--do_eval needs a validation split. Pass --validation_file.")
        task.corpus = task.corpus or task.of_role("validation")  # for the counts of tokens
    if pretraining and not task.corpus:
        raise InputError("No text to pretrain on: give --train_file or --dataset_name.")
    return task


def settings_from_labels(recipe: Recipe, task: TaskData) -> dict[str, Any]:
    """Return by dotted key the defaults that the training labels overrule. A stored recipe has settled them."""
    settings: dict[str, Any] = {}
    if recipe.chosen is None or "train" not in task.splits:
        return settings
    if task.is_cased and recipe.encoder.lowercase and "encoder.lowercase" not in recipe.origins:
        log.info("Rows that differ only by case have other labels, so case is kept.")
        settings["encoder.lowercase"] = False
    if KINDS[task.kind].head == ANSWERS and "finetune.max_answer_length" not in recipe.chosen:
        longest = longest_answer(task.splits["train"].labels)
        settings["finetune.max_answer_length"] = max(longest, recipe.finetune.max_answer_length)
    return settings


def layout_of_checkpoint(recipe: Recipe) -> dict[str, Any]:
    """Return the columns that a checkpoint was trained on, if there is no training file to show where the text is."""
    file = Path(recipe.finetune.model_name_or_path or "", "config.json")
    if (
        recipe.data.train_file
        or recipe.data.dataset_name
        or not recipe.finetune.model_name_or_path
        or not file.is_file()
    ):
        return {}
    trained = read_json(file).get("selfpretrain", {})
    return trained if "text_columns" in trained else {}


def load_labelled(script: str, recipe: Recipe) -> TaskData:
    """Read a finetuning script's data, and check that the script and the recipe's keys suit its kind of task."""
    if recipe.data.tasks or recipe.data.kind:
        check_kind(script, "multitask" if recipe.data.tasks else recipe.data.kind or "text")
    elif script == "multitask":
        raise InputError("run_multitask.py needs a list under data.tasks; see recipes/multitask/default.yaml.")
    script_kinds: list[Any] = [name for name, kind in KINDS.items() if kind.script == script]
    layout = layout_of_checkpoint(recipe)
    task = load_task(recipe.data, "required", script_kinds[0] if len(script_kinds) == 1 else None, layout=layout)
    if task.kind == "text" and "train" not in task.splits and (name := recipe.finetune.model_name_or_path):
        from selfpretrain.models.loading import kind_of_classifier, load_config

        task = load_task(recipe.data, "required", kind_of_classifier(load_config(name)), True, layout)
    check_kind(script, task.kind)
    for key in {key for kind in KINDS.values() for key in kind.keys} - set(KINDS[task.kind].keys):
        if getattr(recipe.finetune, key):
            kinds = [name for name, kind in KINDS.items() if key in kind.keys and kind.script]
            raise InputError(f"finetune.{key} is for {' and '.join(kinds)}, not {task.kind}.")
    for name, part in task.tasks.items():
        if KINDS[part.kind].script != "finetune":
            raise InputError(
                f"data.tasks: {name} is {part.kind}; tasks must be classification, multilabel, regression."
            )
    return task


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


def published(recipe: Recipe) -> str:
    """Return the off-the-shelf model of the recipe's architecture."""
    if not recipe.encoder.published:
        raise InputError(
            f"encoder.published is not set for the model {recipe.parts.get('model')}, so it has no off-the-shelf "
            "weights. Pass --model_name_or_path."
        )
    return recipe.encoder.published


def identity_of(recipe: Recipe, stage: str, task: TaskData, start: str | None) -> dict[str, Any]:
    """Return all that decides a run's result, by dotted key. Data counts by the rows that the run will see."""
    identity = {f"{stage}.{key}": value for key, value in result_settings(recipe, stage).items()}
    identity["start"] = model_identity(start)
    if stage == "finetune" and recipe.finetune.soft_targets and Path(recipe.finetune.soft_targets).is_file():
        identity["finetune.soft_targets"] = file_digest(Path(recipe.finetune.soft_targets))
    if not start:
        for key, value in recipe.section("encoder").items():
            if not key.startswith(("published", "released")):
                identity[f"encoder.{key}"] = value
        identity["encoder.config_name"] = config_identity(recipe.encoder.config_name)
    identity["encoder.tokenizer_name"] = model_identity(recipe.encoder.tokenizer_name)
    identity["encoder.replace_tokenizer"] = recipe.encoder.replace_tokenizer if start else None
    if stage == "pretrain" or not start:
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
        identity["data.split_seed"] = recipe.data.split_seed
    return json.loads(json.dumps({key: value for key, value in identity.items() if value is not None}))


def easing(recipe: Recipe, identity: dict[str, Any], start: str | None) -> dict[str, float]:
    """Return the identity's entry for the milder layer decay that a barely pretrained checkpoint gets.

    A stored run that began without that entry goes on without it.
    """
    given = recipe.finetune.asked.output_dir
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
    given = recipe.stage(stage).asked.output_dir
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
    if given := recipe.stage(stage).asked.output_dir:
        return Path(given).expanduser()
    ending = digest(identity)[:12]
    # The same data under another file name is the same run.
    if existing := sorted(Path("runs", stage).glob(f"*-{ending}")):
        return existing[0]
    model = Path(recipe.parts["model"]).stem if "model" in recipe.parts else Path(start or "model").name
    names = filter(None, (model, text_name(recipe, stage), recipe.stage(stage).variant))
    words = [re.sub(r"[^\w.]+", "-", name)[:40].strip("-") for name in names]
    return Path("runs", stage, "-".join([*words, ending]))


def pretraining_start(recipe: Recipe) -> str | None:
    """Return the checkpoint that pretraining starts from, or None for random weights."""
    return recipe.pretrain.model_name_or_path or (published(recipe) if recipe.pretrain.init == "published" else None)


def near_misses(identities: list[dict[str, Any]]) -> list[str]:
    """Return hints that name finished runs on the same text with other settings, and the flags that select them."""
    hints = []
    for result in sorted(Path("runs", "pretrain").glob(f"*/{RESULT}")):
        stored_identity = (read_stored(result.with_name(IDENTITY)) or {}).get("identity", {})
        changed = min((differences(identity, stored_identity) for identity in identities), key=len)
        if len(changed) <= 6 and all(key.startswith(("pretrain.", "encoder.")) for key in changed):
            flags = shlex.join(word for key in changed for word in (f"--{key}", str(stored_identity.get(key, "null"))))
            hints.append(f"To use {result.parent}, add: {flags}" if flags else f"Found {result.parent}")
    return hints[:5]


def as_pretrained_by(objective: Objective, recipe: Recipe) -> Recipe:
    """Return a copy of the recipe with the settings that this objective's script would give it."""
    settled = copy.deepcopy(recipe)
    settled.pretrain.objective = objective
    if start := pretraining_start(settled):
        from selfpretrain.models.suited_settings import suit_pretraining

        suit_pretraining(settled, start)
    return settled


def find_pretraining(recipe: Recipe, task: TaskData) -> str:
    """Return the finished pretraining run of this same recipe. If the recipe names no objective, either will do."""
    start, objectives = pretraining_start(recipe), possible_objectives(recipe)
    if not (recipe.encoder.model_type or recipe.pretrain.objective):  # the checkpoint may be an ELECTRA
        objectives.append("electra")
    identities, found = [], {}
    for objective in objectives:
        settled = as_pretrained_by(objective, recipe)
        identities.append(identity := with_commits(settled, "pretrain", identity_of(settled, "pretrain", task, start)))
        folder = run_folder(settled, "pretrain", identity, start)
        if (folder / RESULT).is_file() and (read_stored(folder / IDENTITY) or {}).get("identity") == identity:
            found[str(folder)] = settled.pretrain
    if len(found) > 1:
        raise InputError(f"Both {' and '.join(found)} fit this recipe. Pass --pretrain.objective electra or mlm.")
    if not found:
        command = recipe.command(f"pretrain_{objectives[0]}", "pretrain")
        if KINDS[task.kind].columns and not recipe.data.kind:
            command += f" --kind {task.kind}"
        advice = [*near_misses(identities), "To finetune any other checkpoint, pass --model_name_or_path."]
        raise InputError(
            "\n".join([f"This recipe has no finished pretraining run. Make it with:\n  {command}", *advice])
        )
    [(name, settings)] = found.items()
    if start:  # so that the stored recipe finds it again
        recipe.pretrain = settings
    return name


def starting_point(recipe: Recipe, stage: str, task: TaskData) -> str | None:
    """Return the checkpoint that a stage starts from, or None for random weights."""
    if stage == "pretrain":
        return pretraining_start(recipe)
    if recipe.finetune.model_name_or_path or recipe.finetune.init == "random":
        return recipe.finetune.model_name_or_path
    if recipe.finetune.pretrained:
        return str(find_pretrained(recipe.finetune.pretrained))
    if recipe.finetune.init == "released":
        if not (recipe.encoder.released_prefix and recipe.data.released_name):
            raise InputError(
                "arm: released needs one of the paper's models and tasks, or --released_name. "
                "`selfpretrain models` lists them."
            )
        return recipe.encoder.released_prefix + recipe.data.released_name
    return published(recipe) if recipe.finetune.init == "published" else find_pretraining(recipe, task)
