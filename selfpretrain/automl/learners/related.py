"""A checkpoint that was finetuned on a similar task, with its head kept: question answering, or an NLI model."""

import dataclasses
import logging
import shutil

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.learners import published
from selfpretrain.automl.planning.planner import Step
from selfpretrain.data.splits import stratified_order
from selfpretrain.inference.fits.member import Member
from selfpretrain.models.applying import open_network
from selfpretrain.models.config_facts import longest_input
from selfpretrain.models.loading import load_config
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.encoding import Limits
from selfpretrain_runtime.system import in_chunks

log = logging.getLogger(__name__)

ROWS_A_CHUNK = 32  # predicted between two looks at the clock
FEWEST_ROWS, MOST_ROWS = 96, 320  # training rows: before it may be given up, and in all
FOLDS = 5  # of the cross-validation on those rows
TRIAL_SHARE = 0.45  # of its time. The validation rows take the rest.
# One step that changes nothing has the script calibrate, score and save it as any other run.
UNTRAINED = {"max_steps": 1, "learning_rate": 0, "batch_size": 1, "save_strategy": "no", "eval_strategy": "no"}


def head_mapping(logits: np.ndarray, truth: np.ndarray, classes: int) -> np.ndarray:
    """Fit a linear map from the checkpoint's logits to the user's classes.

    Returns a row for each of the user's classes: the weights of those logits, and then a bias.
    """
    mapping, seen = np.zeros((classes, logits.shape[1] + 1)), np.unique(truth)
    mapping[:, -1] = np.where(np.isin(range(classes), seen), 0, -np.log(len(truth)))  # an unseen class is made unlikely
    if len(seen) > 1:
        model = LogisticRegression(C=0.1).fit(logits, truth)
        rows = np.c_[model.coef_, model.intercept_]
        mapping[seen] = np.r_[-rows, rows] / 2 if len(seen) == 2 else rows  # for two classes, sklearn gives one row
    return mapping


def out_of_fold_score(logits: np.ndarray, examples: list[Example], inputs: Inputs) -> float:
    """Return the cross-validated score of such a mapping."""
    truth, mapped = inputs.scorer.truth(examples), np.zeros((len(examples), inputs.scorer.width))
    for training, held_out in KFold(min(FOLDS, len(examples))).split(logits):
        mapping = head_mapping(logits[training], truth[training], inputs.scorer.width)
        mapped[held_out] = logits[held_out] @ mapping[:, :-1].T + mapping[:, -1]
    return inputs.scorer.score(mapped, examples)


def find_mapping(step: Step, inputs: Inputs, deadline: Deadline) -> list[float] | None:
    """Learn the head's mapping from some training rows. Return it flat, or None if an earlier step scored as well."""
    network = dataclasses.replace(open_network(str(step.encoder), inputs.placement)[0], limits=Limits(step.length))
    order = stratified_order(inputs.train.marks["stratum"], np.random.default_rng(0), rare_first=True)[:MOST_ROWS]
    examples: list[Example] = []
    parts = []
    for chunk in in_chunks((inputs.examples[place] for place in order), ROWS_A_CHUNK):
        parts.append(network.logits(chunk))
        examples += chunk
        is_last = deadline.left < 0 or len(examples) == len(order)
        if is_last or len(examples) >= FEWEST_ROWS:
            score = out_of_fold_score(np.concatenate(parts), examples, inputs)
            if score <= (step.to_beat or 0):
                log.info(
                    "%s scores only %.1f on %d training rows, so it is left out.", step.name, 100 * score, len(examples)
                )
                return None
        if is_last:
            break
    mapping = head_mapping(np.concatenate(parts), inputs.scorer.truth(examples), inputs.scorer.width)
    return mapping.round(6).ravel().tolist()


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    """Have the script save the checkpoint as a run, with its head mapped to the user's classes."""
    step = dataclasses.replace(step, length=min(step.length, longest_input(load_config(str(step.encoder)))))
    flags = published.flags_for(inputs) | {"max_seq_length": step.length}
    if not inputs.scorer.kind.whole_texts:
        flags["doc_stride"] = step.length // 4
    flags = {key: value for key, value in flags.items() if key != "num_train_epochs"} | UNTRAINED
    mapping = step.settings.get("head_mapping")
    if inputs.scorer.kind.whole_texts and not mapping and not inputs.scripts.result(step.name):
        shutil.rmtree(inputs.folder / step.name, ignore_errors=True)  # a stopped run had another mapping
        if not (mapping := find_mapping(step, inputs, Deadline(TRIAL_SHARE * deadline.left))):
            return []
    scripts = published.scripts_with(published.recipe_for(str(step.encoder), inputs, flags), inputs, step.name)
    if not (member := scripts.finetune(step.name, {"head_mapping": mapping}, Deadline())):
        return []
    member.settings = {"head_mapping": mapping}
    return [member]
