"""The learners of `fit`. Each is a module with a function `train`, and recipes/fit.yaml says when it is called.

How to add a learner
--------------------
1. Write `selfpretrain/automl/learners/NAME.py`. This is a whole one, a linear SVM on character n-grams:

    from pathlib import Path

    from selfpretrain.automl.deadline import Deadline
    from selfpretrain.automl.inputs import Inputs
    from selfpretrain.automl.learners import linear
    from selfpretrain.automl.planning.planner import Step
    from selfpretrain.inference.fits.member import Member
    from selfpretrain_runtime.members.linear import Linear

    def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
        def train_into(folder: Path) -> Member:
            rows = linear.labelled_for(inputs, inputs.sample(step.rows))  # the texts, with their labels and weights
            vocabulary, matrix = linear.learn_vocabulary("characters", rows)  # or "words"; sparse TF-IDF
            weights, bias = linear.fit_weights(linear.TFIDF, matrix, rows, strength=1.0)  # or any solver of yours
            Linear([vocabulary], rows.paired, weights, bias).save(folder)  # [features, classes] and [classes]
            return Member(folder, "linear")

        return [inputs.load_or_train(step.name, train_into)]

2. In recipes/fit.yaml, add a line under `candidates`, and give it a share of the time, such as `NAME: 6`, in the
   portfolio of each kind of task that it suits. `multilabel: *texts` shares the list of `classification`, so write
   it out if your learner suits only one of them. `cost` is its time for one row, as a multiple of TF-IDF's. The
   planner counts work in epochs: here it wants the time for one pass over the rows, and gives at most that for five.

    NAME: {learner: NAME, cost: 0.5, wanted_epochs: 1, most_epochs: 5}

`selfpretrain fit FILE --plan` then lists it, and the ensemble, the report, `predict`, `push` and `export` handle it.

What `train` is given
---------------------
step: `step.name` is the name of the folder to fill, and `step.rows` how many rows there is time for (None for all).
    `step.settings` is empty, unless an earlier fit is repeated: it then holds what that run put in `Member.settings`.
inputs: `inputs.examples` are the labelled training rows, and `inputs.sample(n)` is a stratified sample of them. For
    whole texts, a row is a dict of `text` (a list of one or two strings) and `label`. `inputs.scorer.truth(rows)` gives
    the labels as an array. To tune a setting, pass logits for `inputs.validation.examples` to `inputs.score`.
    `inputs.load_or_train(name, function)` has the function fill the folder atomically, unless it is finished already.
deadline: `deadline.left` is the number of seconds that are left. Nothing interrupts a learner, so it must stop itself.

What `train` returns
--------------------
A list of `Member`, the best first, or an empty list if it made nothing. `Member(folder, type)` is enough: the fit loads
the folder, scores it on the validation rows, and calibrates its logits, which may be on any scale.

`type` says how the folder is read. It is a key of `MEMBER_TYPES` in selfpretrain_runtime/members/types.py: "linear",
"table", "crf", "frozen", "reader" or "network".
Only a model that is none of these needs more: that file says how to add one.
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Protocol, cast

from selfpretrain.errors import InputError

if TYPE_CHECKING:
    from selfpretrain.automl.deadline import Deadline
    from selfpretrain.automl.inputs import Inputs
    from selfpretrain.automl.planning.planner import Step
    from selfpretrain.inference.fits.member import Member


class Learner(Protocol):
    def train(self, step: "Step", inputs: "Inputs", deadline: "Deadline") -> "list[Member]": ...


def learner_named(name: str) -> Learner:
    """Import and return one learner's module. The others are left alone, as some take seconds to import."""
    is_here = name in [module.name for module in pkgutil.iter_modules(__path__)]
    module = importlib.import_module(f"{__name__}.{name}") if is_here else None
    if not hasattr(module, "train"):
        raise InputError(f"{name} is not a learner that this selfpretrain knows.")
    return cast(Learner, module)
