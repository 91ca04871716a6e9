"""What the finetuning scripts do before the first step: settle the classes, load the model and encode the rows."""

import logging
from typing import Any

import torch
import transformers

from selfpretrain.config.schema import Finetune
from selfpretrain.data.classes import same_names
from selfpretrain.data.features import Encode, Features, encode_split
from selfpretrain.data.soft_targets import soft_features
from selfpretrain.data.task import Split, TaskData, check_classes
from selfpretrain.errors import InputError
from selfpretrain.models.loading import decoder_of, load_config, load_weights, row_names
from selfpretrain.models.output_layer import keep_rows, map_rows, output_layer
from selfpretrain.models.sentence_encoders import set_pooling
from selfpretrain.models.small_corpus.wiring import wire_heads
from selfpretrain.tasks import KINDS
from selfpretrain.training.initialization import trains_on_whole_texts
from selfpretrain.training.runs.run import ROLES, Run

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


def take_checkpoints_classes(run: Run[Finetune], task: TaskData, theirs: list[str]) -> None:
    """For a checkpoint that is only scored. The files' labels are its classes' names, or else their ids."""
    if task.kind == "regression" or task.adopt_classes(theirs):
        return
    mismatch = (
        f"{task.reports[0].source}: its labels ({', '.join(task.found_classes[:10])}) are neither the names "
        f"nor the ids of the checkpoint's classes ({', '.join(theirs[:10])})"
    )
    if run.does("eval"):
        raise InputError(f"{mismatch}.")
    run.warn(f"{mismatch}, so it is predicted and not scored.", "not_scored")
    task.classes, task.class_ids, task.scorable = theirs, {}, False


def name_classes(run: Run[Finetune], task: TaskData, config: Any, head: str) -> None:
    """Put the task's classes in `config`. A model that trains takes the files' own names."""
    if has_head(config, head) and not run.does("train"):
        take_checkpoints_classes(run, task, decoder_of(config, KINDS[task.kind]).classes)
        return
    if run.checkpoint:
        task.adopt_classes(row_names(load_config(run.checkpoint)))
    elif has_head(config, head) and set(row_names(config)) == set(task.classes) and not run.recipe.data.labels:
        task.adopt_classes(row_names(config))  # so that the ids stay as they were
    check_own_classes(task)
    set_classes(config, task.classes)


def renew_head(run: Run[Finetune], start: str, kind: Any, model: Any) -> None:
    """A row of a trained head stands for its own label. It is kept only for a label of that name."""
    theirs, head, layer = load_config(start), KINDS[run.data.kind].head, output_layer(model)
    if not layer or not any(has_head(theirs, other.head) for other in KINDS.values()):
        return
    ours, has_names = row_names(model.config), head.endswith("Classification")
    if has_head(theirs, head) and (not has_names or row_names(theirs) == ours):
        return
    kept = same_names(ours, row_names(theirs)) if has_head(theirs, head) else {}
    source = output_layer(load_weights(kind, start, theirs)) if kept else None
    keep_rows(layer, source, {ours.index(name): row for name, row in kept.items()})
    if not kept:
        model.config.architectures = [type(model.base_model).__name__]  # as `has_head` would else count the old one
    model.unexpectedly_new = []
    if new := [name for name in ours if name not in kept]:
        labels = f" for {', '.join(new[:10])}{', ...' * (len(new) > 10)}" * has_names
        run.warn(f"The head of {start} was trained for something else, so it starts afresh{labels}.", "new_head")


def map_head(start: str, kind: Any, model: Any, mapping: list[float]) -> None:
    """Keep a trained head whose classes are not the task's own."""
    layer, source = output_layer(model), output_layer(load_weights(kind, start, load_config(start), whole=True))
    if not layer or not source or len(mapping) != layer.out_features * (source.out_features + 1):
        raise InputError(f"head_mapping: for each class, give a weight for each class of {start} and then a bias.")
    map_rows(layer, source, torch.tensor(mapping).reshape(layer.out_features, -1))
    model.unexpectedly_new = []


def load_model(run: Run[Finetune], kind: Any, config: Any) -> Any:
    """`kind` is an AutoModel class, or a model class of the script's own."""
    if run.start:
        model = load_weights(kind, run.start, config, whole=not run.does("train"))
        if run.does("train") and run.settings.head_mapping:
            map_head(run.start, kind, model, run.settings.head_mapping)
        elif run.does("train"):
            renew_head(run, run.start, kind, model)
    else:
        model = kind.from_config(config) if hasattr(kind, "from_config") else kind(config)
        if run.recipe.encoder.wired_heads:  # that looks at no text, so random weights get it too
            wire_heads(model, run.data.is_paired)
    if run.settings.pool_by_mean is not None and trains_on_whole_texts(run):
        set_pooling(model, run.settings.pool_by_mean)
    if run.settings.freeze_words:  # they can be most of the weights, and the optimizer would visit them all each step
        model.get_input_embeddings().requires_grad_(False)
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
