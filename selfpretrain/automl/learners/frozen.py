"""A linear probe on the published encoder's vectors. It takes seconds, and shows early what that encoder knows."""

import logging
from pathlib import Path
from typing import cast

import numpy as np
from tokenizers import normalizers

from selfpretrain.automl.class_names import in_words
from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import encoder_files, linear
from selfpretrain.automl.planning.planner import Step
from selfpretrain.config.scripts import Kind
from selfpretrain.data.copies import wording_hash
from selfpretrain.data.splits import stratified_order
from selfpretrain.inference.fits.member import Member
from selfpretrain.models.applying import open_forward
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain.models.config_facts import longest_input
from selfpretrain.models.loading import load_config, load_tokenizer
from selfpretrain.models.placement import Placement
from selfpretrain.models.sentence_encoders import (
    Conventions,
    UnknownPooling,
    as_generic_tokenizer,
    declared_conventions,
    normalise_first,
    pooling_and_prompt,
    pooling_for,
)
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.encoding import Limits
from selfpretrain_runtime.members.frozen import Frozen, Vectors, features
from selfpretrain_runtime.members.linear import text_rows
from selfpretrain_runtime.members.ngrams import sides
from selfpretrain_runtime.members.pooling import Pooling

log = logging.getLogger(__name__)

METHOD = linear.Method(lambda train: [], first_strength=1.0)  # it has no n-grams
ROWS_A_CHUNK = 256  # embedded between two looks at the clock. Fewer would leave more padding in a batch.
FEWEST_ROWS, MOST_ROWS = 100, 50_000  # that are embedded
EMBEDDING_SHARE = 0.92  # of its time. The rest is for the linear model.
TUNING_SECONDS = 1  # at least, as the vectors have cost far more
FEW_A_CLASS = 50  # labelled rows. With more, the classes' names are not tried as examples.
NAME_WEIGHTS = (1, 4)  # as how many rows a class's name may count


def named_classes(inputs: Inputs, train: linear.Labelled) -> list[Example]:
    """Return each class's name as one more example of it, if labels are few."""
    if train.paired or train.kind == "regression" or len(train.rows) > FEW_A_CLASS * train.width:
        return []
    names = {name: in_words(name) for name in inputs.scorer.decoder.classes}
    is_single = inputs.scorer.kind.has_one_class
    named = [{"text": [words], "label": name if is_single else [name]} for name, words in names.items() if words]
    # A held-out row may be no more than its class's name. It would then be scored on itself.
    rows = [*inputs.validation.examples, *inputs.task.splits["test"].examples()]
    kind = cast(Kind, train.kind)
    held_out = {wording_hash(kind, row) for row in rows}
    return [row for row in named if wording_hash(kind, row) not in held_out]


def vectors_of(name: str, length: int, placement: Placement) -> Vectors:
    """Load an encoder with the pooling and the prompt that it declares. Without any, it gives its mean hidden state."""
    tokenizer, config = load_tokenizer(name), load_config(name)
    stored = pooling_and_prompt(name, config)
    declared = declared_conventions(name) or Conventions(
        stored.get("pooling", "mean"), length=0, prompt=stored.get("prompt", "")
    )
    try:
        pooling = pooling_for(name, declared)
    except UnknownPooling as error:
        log.info("%s The frozen member takes the mean of its last layer.", error)
        pooling = Pooling()
    if declared.lowercase:
        normalise_first(tokenizer, normalizers.Lowercase())
        tokenizer = as_generic_tokenizer(tokenizer)
    run = open_forward(name, None, tokenizer, placement)
    return Vectors(
        tokenizer, run, Limits(min(length, declared.length or length, longest_input(config))), pooling, declared.prompt
    )


def embedded_in_time(
    vectors: Vectors, inputs: Inputs, paired: bool, most: int, deadline: Deadline
) -> tuple[list[Example], np.ndarray]:
    """Embed as many training rows as the time allows, in stratified order. Return those rows and their vectors."""
    order = stratified_order(inputs.train.marks["stratum"], np.random.default_rng(0), rare_first=True)[:most]
    examples: list[Example] = []
    parts, timer, size = [], Deadline(), FEWEST_ROWS
    while size > 0 and (chunk := [inputs.examples[place] for place in order[len(examples) :][:size]]):
        parts.append(vectors.of(sides(text_rows(chunk), paired)))
        examples += chunk
        size = int(min(ROWS_A_CHUNK, len(examples) * deadline.left / max(timer.spent, 1e-6)))
    return examples, np.concatenate(parts)


def train_into(step: Step, inputs: Inputs, deadline: Deadline, folder: Path) -> Member:
    """Embed the rows, tune the linear model, try the classes' names as examples, and save the best."""
    vectors = vectors_of(str(step.encoder), step.length, inputs.placement)
    validation = text_rows(inputs.validation.examples)
    paired = any(len(row) > 1 for row in text_rows(inputs.examples))

    def embedded(rows: list[list[str]]) -> np.ndarray:
        return vectors.of(sides(rows, paired))

    # The validation rows come first, as only the training rows can be cut short.
    held_out, most = embedded(validation), step.settings.get("rows", MOST_ROWS)
    examples, train_vectors = embedded_in_time(vectors, inputs, paired, most, Deadline(EMBEDDING_SHARE * deadline.left))
    train, centre = linear.labelled_for(inputs, examples), train_vectors.mean(0)
    matrix, held_out = features(train_vectors, centre, paired), features(held_out, centre, paired)
    tuning = Deadline(max(deadline.left, TUNING_SECONDS))
    weights, bias, tried = linear.search_strengths(
        METHOD, matrix, held_out, train, inputs.score, tuning, step.settings.get("fits")
    )
    settings = {"rows": len(examples), "fits": len(tried)}

    has_time = tuning.spent / len(tried) < max(deadline.left, TUNING_SECONDS)  # for one more linear model
    strength, names = float(max(tried, key=tried.__getitem__)), named_classes(inputs, train) if has_time else []
    for weight in NAME_WEIGHTS if names else ():
        named = np.vstack([matrix, *[features(embedded(text_rows(names)), centre, paired=False)] * weight])
        new_weights, new_bias = linear.fit_weights(
            METHOD, named, linear.labelled_for(inputs, examples + names * weight), strength
        )
        score = inputs.score(held_out @ new_weights + new_bias)
        if score > max(tried.values()):
            weights, bias = new_weights, new_bias
        tried[f"{strength:g} with class names x{weight}"] = score

    Frozen(vectors, train.paired, centre, weights, bias).save(folder)
    encoder_files.save_encoder(str(step.encoder), vectors.tokenizer, folder)
    origins = outside_weights(step.encoder) or [Path(str(step.encoder)).name]
    logits = held_out @ weights + bias
    return Member(folder, "frozen", outside_weights=origins, tried=tried, settings=settings, logits=logits)


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    return [inputs.load_or_train(step.name, lambda folder: train_into(step, inputs, deadline, folder))]
