"""What the finetuning scripts do before the first step: settle the classes, load the model and encode the rows."""

import logging
from typing import Any

import transformers

from selfpretrain.data.features import Encode, Features, encode_split
from selfpretrain.data.soft_targets import soft_features
from selfpretrain.data.task import Split, TaskData, check_classes
from selfpretrain.errors import InputError
from selfpretrain.kinds import KINDS
from selfpretrain.modeling.loading import load_weights
from selfpretrain.recipe.schema import Finetune
from selfpretrain.runs.run import ROLES, Run
from selfpretrain.small_corpus.wiring import wire_heads

log = logging.getLogger(__name__)


def set_classes(config: Any, classes: list[str]) -> None:
    config.id2label = dict(enumerate(classes))
    config.label2id = {name: index for index, name in enumerate(classes)}


def check_own_classes(task: TaskData) -> None:
    if len(task.classes) < KINDS[task.kind].fewest_classes:
        raise InputError(
            f"{task.reports[0].source}: training needs two classes or more, and it has {len(task.classes)}."
        )
    check_classes(task)


def has_head(config: Any, head: str) -> bool:
    """An edited script may have saved its model under a class name of its own."""
    trained_for = KINDS.get(getattr(config, "selfpretrain", {}).get("kind", ""))
    is_named = any(name.endswith(head) for name in config.architectures or [])
    is_own = not any(hasattr(transformers, name) for name in config.architectures or [])
    return is_named or bool(is_own and trained_for and trained_for.head == head)


def name_classes(run: Run[Finetune], task: TaskData, config: Any, head: str) -> None:
    """Put the task's classes in `config`. A checkpoint whose head fits the files' labels keeps its ids and names."""
    theirs = [config.id2label[index] for index in sorted(config.id2label)]
    only_scoring = has_head(config, head) and not run.does("train")
    if only_scoring and task.kind != "regression" and not task.adopt_classes(theirs):
        mismatch = (
            f"{task.reports[0].source}: its labels ({', '.join(task.found_classes[:10])}) are neither the names "
            f"nor the ids of the checkpoint's classes ({', '.join(theirs[:10])})"
        )
        if run.does("eval"):
            raise InputError(f"{mismatch}.")
        run.warn(f"{mismatch}, so it is predicted and not scored.", "not_scored")
        task.classes, task.class_ids, task.scorable = theirs, {}, False
    elif not only_scoring:
        if has_head(config, head) and len(theirs) == len(task.classes) and not run.recipe.data.labels:
            task.adopt_classes(theirs)
        check_own_classes(task)
    set_classes(config, task.classes)


def load_model(run: Run[Finetune], kind: Any, config: Any) -> Any:
    """`kind` is an AutoModel class, or a model class of the script's own."""
    if run.start:
        return load_weights(kind, run.start, config, whole=not run.does("train"))
    model = kind.from_config(config) if hasattr(kind, "from_config") else kind(config)
    if run.recipe.encoder.wired_heads:  # that looks at no text, so random weights get it too
        wire_heads(model, run.data.is_paired)
    return model


def splits_in_use(run: Run[Finetune], task: TaskData) -> dict[str, Split]:
    for action, role in ROLES.items():
        if run.does(action) and not run.data.of_role(role):
            raise InputError(f"--do_{action} needs a {role} split. Pass --{role}_file.")
    used = {
        "train": run.does("train"),
        "validation": run.does("train") or run.does("eval"),
        "test": run.does("predict"),
        "extra_test": run.does("predict"),
    }
    splits = {role: task.finetuning_rows(role, run.recipe) for role in task.splits if used[role]}
    if "test" in splits and not splits["test"].marks["labelled"].any():
        run.warn(f"{splits['test'].source} has no labels, so it is predicted and not scored.", "not_scored")
    log.info("Rows: %s.", ", ".join(f"{len(split):,} {role}" for role, split in splits.items()))
    return splits


def encode_task(
    run: Run[Finetune], task: TaskData, encode: Encode, tokenizer: Any, for_training: Encode | None = None
) -> dict[str, Features]:
    """`for_training` takes the place of `encode` on the training rows."""
    # Users edit the scripts, so the code and its own keys are part of the cache's key.
    limits = [run.settings.max_seq_length, run.settings.doc_stride, run.settings.windows]
    settings = [run.code, run.settings.extra, task.kind, task.class_ids, task.classes, limits]
    features = {}
    for role, split in splits_in_use(run, task).items():
        own, key = (for_training, [*settings, "training"]) if for_training and role == "train" else (encode, settings)
        features[role] = encode_split(split, own, tokenizer, key, bool(run.settings.swap_pairs) and role == "train")
    for role, part in features.items():
        if share := part.cut_share:
            cut, limit = round(share * part.examples), run.settings.max_seq_length
            run.warn(
                f"{cut:,} of {part.examples:,} {role} texts ({share:.1%}) are cut to fit {limit} tokens.", "cut_texts"
            )
    if run.settings.soft_targets and "train" in features:
        features["train"] = soft_features(
            run.settings.soft_targets, task, features["train"].split, for_training or encode
        )
    return features
