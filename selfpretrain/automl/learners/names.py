"""Match texts to the classes' names, and then move each class toward the texts that it got, by soft k-means.

It needs no labels, and uses any that there are. It is saved as a linear probe on the published encoder's vectors.
"""

import itertools
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.neighbors import NearestNeighbors

from selfpretrain.automl.class_names import descriptions_of
from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs, placement_of
from selfpretrain.automl.learners import encoder_files, frozen
from selfpretrain.automl.planning.planner import Step
from selfpretrain.config.merge import Recipe
from selfpretrain.data.splits import Split
from selfpretrain.data.task import TaskData
from selfpretrain.inference.fits.member import Member
from selfpretrain.models.checkpoint_origin import outside_weights
from selfpretrain_runtime.members.frozen import Frozen
from selfpretrain_runtime.members.pooling import unit
from selfpretrain_runtime.system import in_chunks

MOST_ROWS = 10_000  # that are embedded
EMBEDDING_SHARE = 0.85  # of its time
ROUNDS = 4  # with more, classes whose texts overlap drift away from their names
SHARPNESS = 40  # the inverse temperature with which texts are assigned to classes
LOGIT_SCALE = 20  # turns a cosine into a logit, as sentence encoders are trained to
NEIGHBOURS = 20  # a text takes the mean assignment of so many texts, itself included
NAME_AS_ROWS = 2  # a name counts as this many labelled rows
PULL, PULL_PER_LABEL = 0.4, 0.15  # how strongly a class is held to its name and its labelled rows


def class_centres(vectors: np.ndarray, names: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a unit vector for each class. `labels` has one one-hot row for each of the first `vectors`."""
    centres = anchors = unit(NAME_AS_ROWS * names + labels.T @ vectors[: len(labels)])
    pull = PULL + PULL_PER_LABEL * labels.sum(0)[:, None]
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, 1 + len(vectors) // (2 * len(names)))).fit(vectors)
    neighbours = search.kneighbors(vectors, return_distance=False)
    for _ in range(ROUNDS):
        shares = softmax(SHARPNESS * vectors @ centres.T, 1)
        shares[: len(labels)] = labels
        shares = shares[neighbours].mean(1)
        shares /= np.sqrt(shares.mean(0).clip(1e-12))  # this pulls the classes' sizes halfway toward equal
        shares /= shares.sum(1, keepdims=True)
        shares[: len(labels)] = labels
        # A class that got next to no text stays at its name.
        is_used = shares.sum(0)[:, None] >= 1
        centres = unit(is_used * unit(shares.T @ vectors) + pull * anchors)
    return centres


def train_into(step: Step, task: TaskData, labelled: Split, recipe: Recipe, deadline: Deadline, folder: Path) -> Member:
    """Embed the labelled rows and then as many others as there is time for, place the classes, and save the model."""
    encoder = frozen.vectors_of(str(step.encoder), step.length, placement_of(recipe))
    most, rng = step.settings.get("rows", MOST_ROWS), np.random.default_rng(0)
    others = [
        split.where(~np.isin(split.rows, labelled.rows)) if split.stored is labelled.stored else split
        for split in task.corpus
    ]
    known = list(labelled.subset(most, seed=0).examples())
    unknown = [row for split in others for row in split.subset(most, seed=0).examples()]
    # A file may be sorted by its classes, and time may run out before its end.
    known, unknown = ([rows[place] for place in rng.permutation(len(rows))] for rows in (known, unknown))

    parts, limit = [], Deadline(EMBEDDING_SHARE * deadline.left)
    for chunk in in_chunks(itertools.islice([*known, *unknown], most), frozen.ROWS_A_CHUNK):
        parts.append(encoder.of([" ".join(row["text"]) for row in chunk]))
        if limit.left < limit.spent / len(parts):
            break
    vectors, descriptions = np.concatenate(parts), descriptions_of(recipe.fit.classes or [])
    names = encoder.of([descriptions[name] for name in task.classes])
    labels = np.eye(len(names))[[task.class_ids[row["label"]] for row in known[: len(vectors)]]]
    centre = np.concatenate([vectors, names]).mean(0)
    centres = class_centres(unit(vectors - centre), unit(names - centre), labels)

    weights = (LOGIT_SCALE * centres.T).astype(np.float32)
    Frozen(encoder, False, centre, weights, np.zeros(len(names), np.float32)).save(folder)
    encoder_files.save_encoder(str(step.encoder), encoder.tokenizer, folder)
    origins = outside_weights(step.encoder) or [Path(str(step.encoder)).name]
    return Member(folder, "frozen", outside_weights=origins, settings={"rows": len(vectors)})


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    def into(folder: Path) -> Member:
        return train_into(step, inputs.task, inputs.train, inputs.recipe, deadline, folder)

    return [inputs.load_or_train(step.name, into)]
