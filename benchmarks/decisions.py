"""Measure whether `--precision`, `familiarity`, `--explain` and `--against` do as promised, on rows unseen by a fit."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import selfpretrain
from selfpretrain.errors import InputError
from selfpretrain.inference.evaluation import evaluate_file, read_task
from selfpretrain.inference.fits import calibration_records
from selfpretrain.inference.fits.ensemble_weights import fit_ensemble
from selfpretrain.inference.saved import Saved
from selfpretrain.inference.system import load_system, scorer_of
from selfpretrain.models.placement import Placement
from selfpretrain.storage import read_json
from selfpretrain.tasks.claims import claims_of
from selfpretrain_runtime.explanation import Word, without, words_of
from selfpretrain_runtime.precision import promise
from selfpretrain_runtime.system import ensemble_logits

SPLITS, MOST_VALIDATION = 40, 1000
EXPLAINED_ROWS, REMOVED_WORDS, SHORT_TEXT_WORDS = 150, 3, 20


def over_splits(fit: str, file: str, wanted: float) -> np.ndarray:
    """Test the promise of `--precision` on many random splits of a file.

    Each split fits the ensemble and its threshold on some of the rows. For each split that makes a promise, return
    the share of the other rows that is answered and their precision.
    """
    system = load_system(saved := Saved(fit), Placement())
    task = read_task(saved, system, file, {})
    examples, scorer = system.decoder.shown(list(task.splits["test"].examples())), scorer_of(system, task.class_ids)
    by_example = {name: system.decoder.split(table, examples) for name, table in system.member_logits(examples).items()}

    def part(places: np.ndarray) -> tuple[list[dict], dict[str, np.ndarray]]:
        logits = {name: np.concatenate([table[at] for at in places]) for name, table in by_example.items()}
        return [examples[at] for at in places], logits

    found = []
    for seed in range(SPLITS):
        order = np.random.default_rng(seed).permutation(len(examples))
        (validation, logits), (test, later) = map(part, np.split(order, [min(MOST_VALIDATION, len(order) // 2)]))
        families = [{name: table} for name, table in logits.items()]
        weightings = fit_ensemble(families, scorer.labels_to_fit(validation, False))
        held_out = calibration_records.HeldOut(
            validation, task.class_ids, scorer.metric, False, list(range(len(validation)))
        )
        try:
            limit = promise(
                calibration_records.records(scorer, held_out, families, ensemble_logits(weightings, logits), None),
                wanted,
            ).threshold
        except InputError:
            continue
        rows = scorer.decoder.predictions(ensemble_logits(weightings, later), test)
        claims = [claim for pair in zip(test, rows, strict=True) for claim in claims_of(scorer, *pair)]
        given = [claim.is_right for claim in claims if claim.probability >= limit]
        found.append((len(given) / len(claims), np.mean(given)))
    return np.array(found).reshape(-1, 2)


def precision(*words: str) -> None:
    """PICTURE, and then TITLE FIT FILE PRECISION for each data set: plot the precision that is reached."""
    picture, sets = words[0], [words[start : start + 4] for start in range(1, len(words), 4)]
    figure = Figure(figsize=(3 * len(sets), 2.8), layout="constrained")
    for (title, fit, file, wanted), axes in zip(sets, figure.subplots(1, len(sets), squeeze=False)[0], strict=True):
        shares, reached = over_splits(fit, file, float(wanted)).T
        counts = f"promised in {len(shares)} of {SPLITS} splits, and reached in {np.sum(reached >= float(wanted))}"
        print(f"{title}: {wanted} was {counts}, with {shares.mean():.1%} answered")
        axes.plot(100 * shares, 100 * reached, "o", markersize=4, color="#0b6bcb")
        axes.axhline(100 * float(wanted), color="grey", linestyle="--")
        axes.set(title=f"{title}, asked for {float(wanted):.0%}", xlabel="Answered, %")
    figure.axes[0].set_ylabel("Precision on test rows, %")
    figure.savefig(picture, dpi=110, metadata={"Software": None})


def familiarity(fit: str, file: str, label: str, foreign: str) -> None:
    """FIT FILE LABEL_COLUMN FOREIGN_FILE: how well unknown classes and foreign text are detected.

    The fit must lack some of FILE's classes.
    """
    model = selfpretrain.load(fit)
    rows, others = model.predict(Path(file)), model.predict(Path(foreign))
    known, new = (rows[rows[label].isin(model.classes) == is_known] for is_known in (True, False))
    for title, unlike in (("Its other classes", new), ("The foreign file", others)):
        both, is_known = pd.concat([known, unlike]), [1] * len(known) + [0] * len(unlike)
        areas = (f"{roc_auc_score(is_known, both[name]):.3f} by {name}" for name in ("familiarity", "probability"))
        print(f"{title}: a ROC AUC of {' and '.join(areas)}")


def explain(fit: str, file: str) -> None:
    """FIT FILE: compare removing the three words that weigh most with removing any three."""
    system = load_system(saved := Saved(fit), Placement())
    model, rng = selfpretrain.load(fit), np.random.default_rng(0)
    examples = read_task(saved, system, file, {}).splits["test"].subset(EXPLAINED_ROWS, 0).examples()
    falls, costs = [], []
    for texts in (example["text"] for example in examples if len(words_of(example["text"])) > REMOVED_WORDS):
        started, words = time.perf_counter(), words_of(texts)
        model.predict([texts])
        between, [given] = time.perf_counter(), model.predict([texts], explain=True)["explanation"]
        if len(words) <= SHORT_TEXT_WORDS:
            costs.append((time.perf_counter() - between) / (between - started))
        top = [Word(own.get("side", 0), own["start"], own["end"]) for own in given[:REMOVED_WORDS]]
        any_three = [words[at] for at in rng.choice(len(words), REMOVED_WORDS, replace=False)]
        variants = [without(texts, sorted(own)) for own in ([], top, any_three)]
        probabilities = system.decoder.probabilities(system.logits(variants), variants)
        falls.append((probabilities[0] - probabilities[1:])[:, probabilities[0].argmax()])
    by_top, by_any = np.mean(falls, 0)
    print(f"The probability falls by {by_top:.3f} without the top three, and by {by_any:.3f} without any three")
    print(f"That is {by_top / by_any:.1f} times as much")
    print(f"Explaining a short text takes as long as {np.median(costs):.1f} predictions, and {max(costs):.1f} at most")


def seeds(file: str, *models: str) -> None:
    """FILE MODEL ...: count how often `--against` tells apart models that differ only by their seed."""
    found = []
    for one, other in itertools.combinations(models, 2):
        with tempfile.TemporaryDirectory() as folder:
            evaluate_file(one, file, folder, {"against": other})
            found.append(read_json(Path(folder, "result.json"))["against"])
    different = sum(not comparison["interval"][0] <= 0 <= comparison["interval"][1] for comparison in found)
    largest = max(abs(comparison["difference"]) for comparison in found)
    print(f"{different} of {len(found)} pairs are called different. The largest gap is {100 * largest:.1f} points.")


def main() -> None:
    parts = {part.__name__: part for part in (precision, familiarity, explain, seeds)}
    parser = argparse.ArgumentParser(description=__doc__)
    choices = parser.add_subparsers(dest="part", required=True)
    for name, part in parts.items():
        choices.add_parser(name, help=part.__doc__).add_argument("words", nargs="+")
    options = parser.parse_args()
    parts[options.part](*options.words)


if __name__ == "__main__":
    main()
