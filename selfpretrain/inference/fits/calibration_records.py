"""What a fit keeps of its validation rows: enough to tell when to trust an answer, and to check an export."""

import dataclasses
import json
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain.inference.fits.ensemble_weights import fit_ensemble
from selfpretrain.records import FORMAT, read_stored
from selfpretrain.tasks.claims import precision_record, recall_record
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime import familiarity, precision
from selfpretrain_runtime.familiarity import Familiar
from selfpretrain_runtime.system import ensemble_logits

FILE = "export_check.json"  # beside the ensemble's folder. It holds text, and is never exported or uploaded.
MOST_KEPT = 2000  # validation rows in that file
FOLDS = 4  # for cross-fitting the ensemble weights

Families = list[dict[str, np.ndarray]]  # the members' logits on validation, as `fit_ensemble` takes them


@dataclasses.dataclass
class HeldOut:
    """A fit's validation rows, with what is needed to score them."""

    examples: list[Example]  # as the members are shown them
    class_ids: dict[str, int]
    metric: str
    balanced: bool  # whether the classes are weighted
    groups: list[int]  # duplicates of a row share a number

    def as_json(self) -> str:
        """Return the contents of `FILE`: a random sample of the rows."""
        places = np.random.default_rng(0).permutation(len(self.examples))[:MOST_KEPT]
        stored = {"format": FORMAT} | vars(self) | {"examples": [self.examples[place] for place in places]}
        stored["groups"] = [self.groups[place] for place in places]
        return json.dumps(stored, ensure_ascii=False)

    @classmethod
    def beside(cls, ensemble_folder: Path) -> "HeldOut | None":
        """Read the rows that lie beside an ensemble's folder, or return None if there are none."""
        if not (stored := read_stored(ensemble_folder.resolve().with_name(FILE))):
            return None
        stored.setdefault("groups", list(range(len(stored["examples"]))))  # an older fit did not keep them
        return cls(*(stored[field.name] for field in dataclasses.fields(cls)))


def cross_fitted(scorer: Scorer, held_out: HeldOut, families: Families, ensemble: np.ndarray) -> np.ndarray:
    """Return each row's logits from ensemble weights that were fitted without it.

    The logits in `ensemble` flatter the rows that its weights were fitted on. They stay if rows are too few to fold.
    """
    examples, logits = held_out.examples, ensemble.copy()
    distinct, groups = np.unique(held_out.groups, return_inverse=True)
    folds = groups % FOLDS
    for fold in range(FOLDS if len(distinct) >= 2 * FOLDS else 0):
        rows = np.repeat(folds == fold, list(map(scorer.decoder.rows_of, examples)))
        labels = scorer.labels_to_fit(list(compress(examples, folds != fold)), held_out.balanced)
        outside = [{name: values[~rows] for name, values in family.items()} for family in families]
        inside = {name: values[rows] for family in families for name, values in family.items()}
        logits[rows] = ensemble_logits(fit_ensemble(outside, labels), inside)
    return logits


def records(
    scorer: Scorer, held_out: HeldOut, families: Families, logits: np.ndarray, words: Familiar | None
) -> dict[str, Any]:
    """Return the records for `--precision`, `--recall` and `familiarity`, by their keys in `System.trained`.

    `families` are the members of the ensemble that answers, and `logits` are that ensemble's on validation.
    `words` has the word counts of the training texts.
    """
    found, examples = {}, held_out.examples
    if "probability" in scorer.decoder.columns:
        out_of_fold = cross_fitted(scorer, held_out, families, logits)
        predictions = scorer.decoder.predictions(out_of_fold, examples)
        found[precision.KEY] = precision_record(scorer, examples, held_out.groups, predictions)
        found |= recall_record(scorer, examples, held_out.groups, out_of_fold)
    return found | ({familiarity.KEY: words.ranked_on(examples, logits)} if words else {})
