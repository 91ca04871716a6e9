"""Load a model for finetuning, and decide what becomes of the head that its checkpoint may already have."""

from typing import Any

import torch
import transformers

from selfpretrain.data.classes import same_names
from selfpretrain.data.task import TaskData, check_classes
from selfpretrain.errors import InputError
from selfpretrain.models.config_facts import decoder_of, row_names
from selfpretrain.models.loading import load_config, load_weights
from selfpretrain.models.output_layer import keep_rows, map_rows, output_layer
from selfpretrain.models.pooling_layer import set_pooling
from selfpretrain.models.small_corpus.wiring import wire_heads
from selfpretrain.tasks import KINDS
from selfpretrain.training.initialization import trains_on_whole_texts
from selfpretrain.training.runs.run import Run


def set_classes(config: Any, classes: list[str]) -> None:
    config.id2label = dict(enumerate(classes))
    config.label2id = {name: index for index, name in enumerate(classes)}


def check_trainable(task: TaskData) -> None:
    """Refuse a task with too few classes to learn, and warn of classes that only the held-out rows have."""
    if len(task.classes) < KINDS[task.kind].fewest_classes:
        raise InputError(
            f"{task.reports[0].source}: training needs two classes or more, and it has {len(task.classes)}."
        )
    check_classes(task)


def has_head(config: Any, head: str) -> bool:
    """Return whether a checkpoint has this head, such as `SequenceClassification`."""
    class_names = config.architectures or []
    if any(name.endswith(head) for name in class_names):
        return True
    # An edited script may have saved its model under a class name of its own.
    is_custom_class = not any(hasattr(transformers, name) for name in class_names)
    trained_for = KINDS.get(getattr(config, "selfpretrain", {}).get("kind", ""))
    return bool(is_custom_class and trained_for and trained_for.head == head)


def use_checkpoint_classes(run: Run, task: TaskData, checkpoint_classes: list[str]) -> None:
    """Match the files' labels to a checkpoint that is only scored. They are its classes' names, or else their ids."""
    if task.kind == "regression" or task.adopt_classes(checkpoint_classes):
        return
    mismatch = (
        f"{task.reports[0].source}: its labels ({', '.join(task.found_classes[:10])}) are neither the names "
        f"nor the ids of the checkpoint's classes ({', '.join(checkpoint_classes[:10])})"
    )
    if run.does("eval"):
        raise InputError(f"{mismatch}.")
    run.warn(f"{mismatch}, so it is predicted and not scored.", "not_scored")
    task.classes, task.class_ids, task.scorable = checkpoint_classes, {}, False


def set_labels(run: Run, config: Any) -> None:
    """Make `config.id2label` and the task's class ids agree.

    A model that trains takes the files' classes. One that is only scored keeps its own.
    """
    task, kind = run.data, KINDS[run.data.kind]
    is_finetuned = has_head(config, kind.head)
    if is_finetuned and not run.trains:  # the decoder's classes are `row_names`, but with foreign tags turned into BIO
        use_checkpoint_classes(run, task, decoder_of(config, kind).classes)
        return
    # Reuse the ids of an earlier head, unless the user has set their order in `data.labels`. A resumed run always does.
    # If the names do not fit the files, `adopt_classes` changes nothing, and the task keeps its own classes.
    if run.last_checkpoint:
        task.adopt_classes(row_names(load_config(run.last_checkpoint)))
    elif is_finetuned and set(row_names(config)) == set(task.classes) and not run.recipe.data.labels:
        task.adopt_classes(row_names(config))
    check_trainable(task)
    set_classes(config, task.classes)


def reset_unmatched_head(run: Run, checkpoint: str, model_class: Any, model: Any) -> None:
    """A classifier's output layer has a row of weights for each label. Keep those that the task has; reset the rest."""
    trained_config, head, layer = load_config(checkpoint), KINDS[run.data.kind].head, output_layer(model)
    if not layer or not any(has_head(trained_config, kind.head) for kind in KINDS.values()):
        return
    labels, trained_labels = row_names(model.config), row_names(trained_config)
    is_same_head, rows_are_labels = has_head(trained_config, head), head.endswith("Classification")
    if is_same_head and (not rows_are_labels or trained_labels == labels):
        return

    kept = same_names(labels, trained_labels) if is_same_head else {}
    trained_layer = output_layer(load_weights(model_class, checkpoint, trained_config)) if kept else None
    keep_rows(layer, trained_layer, {labels.index(name): row for name, row in kept.items()})
    if not kept:
        # run_finetune.py asks `has_head` whether the head is new, and scales a new one to a regression's labels.
        model.config.architectures = [type(model.base_model).__name__]
    model.unexpectedly_new = []  # RunTrainer warns of the weights listed here, and the warning below says more

    if new_labels := [name for name in labels if name not in kept]:
        listed = ", ".join(new_labels[:10]) + (", ..." if len(new_labels) > 10 else "")
        which = f" for {listed}" if rows_are_labels else ""
        run.warn(f"The head of {checkpoint} was trained for something else, so it starts afresh{which}.", "new_head")


def map_head(checkpoint: str, model_class: Any, model: Any, mapping: list[float]) -> None:
    """Turn a trained head into one for the task's classes, by the linear map that `head_mapping` gives."""
    layer = output_layer(model)
    trained_layer = output_layer(load_weights(model_class, checkpoint, load_config(checkpoint), require_head=True))
    if not layer or not trained_layer or len(mapping) != layer.out_features * (trained_layer.out_features + 1):
        raise InputError(f"head_mapping: for each class, give a weight for each class of {checkpoint} and then a bias.")
    map_rows(layer, trained_layer, torch.tensor(mapping).reshape(layer.out_features, -1))
    model.unexpectedly_new = []  # or RunTrainer would warn that the head starts at random


def load_model(run: Run, model_class: Any, config: Any) -> Any:
    """Return `model_class.from_pretrained` of the run's starting checkpoint, or a model with random weights.

    `model_class` is an AutoModel class, or a model class of the script's own.
    """
    settings = run.recipe.finetune
    if run.start:
        model = load_weights(model_class, run.start, config, require_head=not run.trains)
        if run.trains and settings.head_mapping:
            map_head(run.start, model_class, model, settings.head_mapping)
        elif run.trains:
            reset_unmatched_head(run, run.start, model_class, model)
    else:
        model = model_class.from_config(config) if hasattr(model_class, "from_config") else model_class(config)
        # This presets the attention heads of the first layer. It looks at no text, so the random baseline gets it too.
        if run.recipe.encoder.wired_heads:
            wire_heads(model, run.data.is_paired, run.recipe.encoder.window_heads)
    if settings.pool_by_mean is not None and trains_on_whole_texts(run):
        set_pooling(model, settings.pool_by_mean)
    if settings.freeze_words:  # they can be most of the weights, and the optimizer would visit them all each step
        model.get_input_embeddings().requires_grad_(False)
    return model
