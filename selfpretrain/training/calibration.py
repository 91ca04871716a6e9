"""Make a finetuned model's probabilities true on validation. Label smoothing lowers them; long training lifts them."""

import dataclasses

import numpy as np

from selfpretrain.data.task import TaskData
from selfpretrain.kinds import KINDS
from selfpretrain.kinds.kind import Outputs
from selfpretrain.members.calibration import fit_scale, validation_of
from selfpretrain.members.stacking import ANSWERS, Stacking, stacked

TEMPERATURES = (0.25, 4)  # the limits keep the head fit for further training


def calibrate(task: TaskData, outputs: Outputs, balanced: bool) -> float:
    """Returns the divisor of the logits, and sets the task's cut."""
    stacking = Stacking(KINDS[task.kind], task.classes, task.class_ids)
    if task.kind == "regression" or stacking.kind.head == ANSWERS:
        return 1.0
    examples = list(outputs.examples)
    logits = stacked(stacking.kind, dataclasses.replace(outputs, examples=examples))
    scale, _ = fit_scale(logits, validation_of(stacking, examples, balanced), with_offsets=False)
    temperature = float(np.clip(1 / scale, *TEMPERATURES))
    task.cut = stacking.with_best_cut(logits / temperature, examples).cut
    return temperature
