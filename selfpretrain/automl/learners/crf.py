"""A linear-chain CRF over words, their spelling and their neighbours. CRFsuite trains it."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pycrfsuite

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.inputs import Inputs
from selfpretrain.automl.planning.planner import Step
from selfpretrain.inference.fits.member import Member
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.labels import Example
from selfpretrain_runtime.members.crf import ALWAYS, Crf, features_of
from selfpretrain_runtime.members.spelling import Known
from selfpretrain_runtime.normalization import normalized_words

NEVER_SEEN = -20.0  # the bias of a tag that no training word has
MOST_FEATURES = 2_000_000
ITERATIONS, FEWEST_ITERATIONS, TIMED_ITERATIONS = 80, 20, 4  # of L-BFGS
STRENGTHS, L1_SHARE = (3.0, 10.0, 1.0), 0.2  # the inverse of the L2 penalty, in the order tried; L1 is a share of it


class CrfTrainer(pycrfsuite.Trainer):
    """CRFsuite's trainer, loaded with the features of the training sentences."""

    def __init__(self, scorer: Scorer, examples: list[Example]) -> None:
        super().__init__("lbfgs", verbose=False)
        sentences = [normalized_words(example["tokens"]) for example in examples]
        tags = scorer.decoder.split(scorer.truth(examples), examples)
        self.iterations = ITERATIONS
        counts = Counter(name for words in sentences for features in features_of(words) for name in features)
        self.known, self.width = Known.among(counts, fewest=1, most=MOST_FEATURES), scorer.width
        for words, tag_ids in zip(sentences, tags, strict=True):
            ids = map(self.known.of, features_of(words))
            self.append([[str(known) for known in word if known] for word in ids], list(map(str, tag_ids)))

    def iterations_before(self, deadline: Deadline) -> int:
        """Return how many iterations fit in the time. CRFsuite cannot be stopped early, so a few are timed first."""
        self.iterations, timer = TIMED_ITERATIONS, Deadline()
        self.fit(STRENGTHS[0])
        seconds_each = max(timer.spent / TIMED_ITERATIONS, 1e-6)
        return int(np.clip(deadline.left / seconds_each, FEWEST_ITERATIONS, ITERATIONS))

    def fit(self, strength: float) -> Crf:
        """Train at one regularisation strength, and return the model without the features that got no weight."""
        penalties = {"c1": L1_SHARE / strength, "c2": 1 / strength}
        self.set_params(penalties | {"max_iterations": self.iterations, "feature.possible_transitions": True})
        with tempfile.TemporaryDirectory() as folder:
            self.train(f"{folder}/model")
            with pycrfsuite.Tagger().open(f"{folder}/model") as tagger:
                learnt = tagger.info()
        weights = np.zeros((len(self.known), self.width), np.float32)
        transitions = np.zeros((self.width, self.width), np.float32)
        for table, entries in ((weights, learnt.state_features), (transitions, learnt.transitions)):
            for (row, tag), weight in entries.items():
                table[int(row), int(tag)] = weight
        unseen = [tag for tag in range(self.width) if str(tag) not in learnt.labels]
        weights[self.known.of([ALWAYS])[0], unseen] = NEVER_SEEN  # every word has that feature, so it is the bias
        used = weights.any(1) | (np.arange(len(weights)) == 0)  # id 0, for unknown features, has no hash and must stay
        return Crf(Known(self.known.hashes[used[1:]]), weights[used], transitions)


def train(step: Step, inputs: Inputs, deadline: Deadline) -> list[Member]:
    """Try the strengths in turn while there is time, and keep the best on validation."""

    def train_into(folder: Path) -> Member:
        examples = inputs.sample(step.rows)
        trainer, tried = CrfTrainer(inputs.scorer, examples), dict[str, float]()
        if "iterations" in step.settings:
            trainer.iterations = step.settings["iterations"]
        elif deadline.is_set:
            trainer.iterations = trainer.iterations_before(deadline)
        for strength in STRENGTHS[: step.settings.get("fits")]:
            timer, model = Deadline(), trainer.fit(strength)
            score = inputs.score(logits := model.logits(inputs.validation.examples))
            if all(score > other for other in tried.values()):
                model.save(folder)
                best_logits = logits
            tried[f"{strength:g}"] = score
            if timer.spent > deadline.left:
                break
        facts = {"member": step.name, "rows": len(examples)}
        settings = {"iterations": trainer.iterations, "fits": len(tried)}
        return Member(folder, "crf", tried=tried, facts=facts, settings=settings, logits=best_logits)

    return [inputs.load_or_train(step.name, train_into)]
