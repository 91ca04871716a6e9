"""Average the weights of several copies of one encoder, so that an export can hold it once.

Networks that were finetuned from the same weights stay close to them and to each other. Their mean then often does as
well as their ensemble, in one forward pass. A linear probe on that mean can also be taught the ensemble's logits.
"""

import shutil
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GroupKFold, cross_val_predict

from selfpretrain.inference.fits import member
from selfpretrain.models.applying import WEIGHTS
from selfpretrain.records import read_stored
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.members.frozen import Frozen
from selfpretrain_runtime.system import in_chunks

PENALTIES = np.logspace(-3, 2, 11)  # of the ridge regression
FOLDS = 20


def encoder_identity(checkpoint: Path) -> str:
    """Return a key that copies of one encoder share: where its weights come from, and the size of its vocabulary."""
    origins = (read_stored(checkpoint / member.FILE) or {}).get("outside_weights", [])
    with safe_open(checkpoint / WEIGHTS, "numpy") as file:
        shapes = [file.get_slice(name).get_shape() for name in file.keys()]
    return repr([origins, max(shapes, key=np.prod)])


def counterparts(weights: dict[str, np.ndarray], names: list[str]) -> dict[str, np.ndarray]:
    """Return a checkpoint's weights under another checkpoint's `names`. Only one with a head has a prefix in them.

    A pooler is matched only between two heads, as finetuning may have replaced it.
    """
    matched = {}
    for name in names:
        if name in weights:
            matched[name] = weights[name]
        elif "pooler" not in name:
            for key in weights:
                if key.endswith(f".{name}") or name.endswith(f".{key}"):
                    matched[name] = weights[key]
    return matched


def write_average(shares: dict[Path, float], folder: Path) -> None:
    """Write a copy of the first checkpoint, whose weights are the weighted mean of all the checkpoints'."""
    first, *others = shares
    sums = {name: shares[first] * values for name, values in load_file(first / WEIGHTS).items()}
    totals = dict.fromkeys(sums, shares[first])
    for other in others:
        for name, values in counterparts(load_file(other / WEIGHTS), list(sums)).items():
            if values.shape == sums[name].shape:
                sums[name] += shares[other] * values
                totals[name] += shares[other]
    shutil.copytree(first, folder, ignore=shutil.ignore_patterns(WEIGHTS))
    save_file({name: values / totals[name] for name, values in sums.items()}, folder / WEIGHTS, {"format": "pt"})


def distil(probe: Frozen, examples: list[Example], teacher: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Change a probe's linear model, so that its logits for the examples come near the teacher's.

    Returns what to add to its logits on these examples, for each to be as if the probe had not been taught that row.
    `groups` has a number for each row of logits, which its duplicates share.
    """
    features = np.concatenate([probe.features_of(chunk) for chunk in in_chunks(examples)]).astype(float)
    lacking = teacher - (features @ probe.weights + probe.bias)
    _, distinct = np.unique(groups, return_index=True)
    penalty = RidgeCV(PENALTIES).fit(features[distinct], lacking[distinct]).alpha_
    ridge = Ridge(penalty).fit(features, lacking)
    probe.weights = (probe.weights + ridge.coef_.T.reshape(probe.weights.shape)).astype(np.float32)
    probe.bias = (probe.bias + ridge.intercept_).astype(np.float32)
    left_out = cross_val_predict(ridge, features, lacking, groups=groups, cv=GroupKFold(min(FOLDS, len(distinct))))
    return left_out.reshape(teacher.shape) - ridge.predict(features).reshape(teacher.shape)
