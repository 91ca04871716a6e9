"""Compare the labels of several training files: find texts with two labels, and classes that changed their name."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from selfpretrain.tasks.tables import renames
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.tables.table import Report
from selfpretrain_runtime.members.ngrams import folded, word_ngrams

SAMPLED_TEXTS, SAMPLED_CHARACTERS = 100, 500  # texts that are kept of each class in a file, and the length of each
MOST_FILES = 40  # with more files than this, looking for renamed classes would take too long
FEWEST_EXPECTED = 3  # rows that a class should have had in the newer files, for its absence to mean anything
LEAST_EVIDENCE = 0.35  # for a rename, as the sum of two shares that `find_renames` explains
MOST_LABEL_CHARACTERS = 60  # of a label that is shown in a report


@dataclass
class ClassSample:
    """The number of rows of each class in one or more files, and a sample of each class's texts."""

    counts: Counter[str] = field(default_factory=Counter)
    texts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def pooled(cls, files: list["ClassSample"]) -> "ClassSample":
        pool = cls()
        for file in files:
            pool.counts += file.counts
            for name, texts in file.texts.items():
                pool.texts[name] += texts
        return pool


def predicted_classes(train: ClassSample, test: ClassSample) -> dict[str, Counter[str]]:
    """Train a linear model on `train`, and count what it predicts for the texts of each class of `test`."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeClassifier
    from sklearn.pipeline import make_pipeline

    words = TfidfVectorizer(analyzer=lambda text: word_ngrams(folded(text), 1), sublinear_tf=True)
    names, texts = zip(*((name, text) for name, sample in train.texts.items() for text in sample), strict=True)
    model = make_pipeline(words, RidgeClassifier(class_weight="balanced")).fit(texts, names)
    return {name: Counter(map(str, model.predict(sample))) for name, sample in test.texts.items()}


def find_renames(older: ClassSample, newer: ClassSample) -> renames.Renames:
    """Return the likely new name of each class that the older files have and the newer ones lack.

    The new name may be a class that starts in the newer files, or an old class into which this one was merged.
    """
    expected = {name: count * newer.counts.total() / older.counts.total() for name, count in older.counts.items()}
    missing = [name for name in expected if name not in newer.counts]
    stopped = [name for name in missing if expected[name] >= FEWEST_EXPECTED]
    # Files that are sorted by class share few classes, and then a missing class is no sign of a rename. So at most
    # one more class may have stopped than went on, unless there are as many classes as before and all were renamed.
    continued = len(expected) - len(missing)
    is_same_task = len(stopped) <= continued + 1 or len(expected) == len(newer.counts)
    if not stopped or not is_same_task or min(len(expected), len(newer.counts)) < 2:
        return {}
    old_as_new, new_as_old, found = predicted_classes(newer, older), predicted_classes(older, newer), {}
    for old in stopped:
        [(nearest, count)] = old_as_new[old].most_common(1)
        # Two signs are added up. Forwards: the share of the old rows that look like the nearest class. That counts
        # only if the class is new, since every class has a nearest one. Backwards: the nearest class's rows that look
        # like the old one, as a share of the rows that the old class should have had.
        share_like_new = count / old_as_new[old].total() if nearest not in expected else 0
        rows_like_old = new_as_old[nearest][old] / new_as_old[nearest].total() * newer.counts[nearest]
        evidence = share_like_new + rows_like_old / expected[old]
        if evidence >= LEAST_EVIDENCE and (share_like_new or rows_like_old >= 2):
            found[old] = nearest
    return found


class LabelHistory:
    """A compact record of the label of every training row, to which rows are added as they are read.

    A row is "checked" if its column `checked` says that a person has confirmed its label, as after `correct`.
    """

    def __init__(self) -> None:
        self.rows = array("q")  # five numbers a row: text hash, label id, file, line, and whether it is checked
        self.labels: dict[str, int] = {}  # the id of each label; a row with none gets -1
        self.files: dict[int, ClassSample] = defaultdict(ClassSample)  # by the file's place in the source

    def add(self, file: int, example: Example, texts: list[str], line: int, is_checked: bool) -> None:
        label, text = example["label"], "\x1f".join(texts)
        name = ", ".join(map(str, label)) if isinstance(label, list) else str(label)
        label_id = -1 if label is None else self.labels.setdefault(name, len(self.labels))
        self.rows.extend([hash(" ".join(text.split())), label_id, file, line, is_checked])
        if isinstance(label, str):
            self.files[file].counts[label] += 1
            if len(sample := self.files[file].texts[label]) < SAMPLED_TEXTS:
                sample.append(" ".join(texts)[:SAMPLED_CHARACTERS])

    def resolve_conflicts(self, reports: list[Report]) -> list[int]:
        """Report every text that has several labels, and return the rows that a checked label overrules."""
        texts, labels, files, lines, checked = np.frombuffer(self.rows, np.int64).reshape(-1, 5).T
        text_label_pairs = np.unique(np.c_[texts, labels][labels >= 0], axis=0)
        distinct, label_counts = np.unique(text_label_pairs[:, 0], return_counts=True)
        disputed = np.flatnonzero(np.isin(texts, distinct[label_counts > 1]) & (labels >= 0)).tolist()
        given, confirmed, names = defaultdict(set), defaultdict(set), list(self.labels)
        for row in disputed:
            given[texts[row]].add(labels[row])
            if checked[row]:
                confirmed[texts[row]].add(labels[row])
        overruled = {row for row in disputed if confirmed[texts[row]] and labels[row] not in confirmed[texts[row]]}
        for row in disputed:
            listed = " and ".join(sorted(names[label][:MOST_LABEL_CHARACTERS] for label in given[texts[row]]))
            outcome = "; this row is left out, as the other is checked" if row in overruled else ""
            reports[files[row]].remark(int(lines[row]), f"one text has the labels {listed}{outcome}")
        return sorted(overruled)

    def warn_of_renames(self, reports: list[Report]) -> None:
        """Warn at each file from which on a class seems to have another name. The oldest file must come first."""
        if len(self.files) > MOST_FILES:
            return
        file_numbers, samples, found = list(self.files), list(self.files.values()), dict[str, str]()
        for start in range(1, len(samples)):
            older, newer = ClassSample.pooled(samples[:start]), ClassSample.pooled(samples[start:])
            if new := {old: name for old, name in find_renames(older, newer).items() if old not in found}:
                found = renames.one_after_another(found, new)
                stops = " and ".join(f"{old} stops, and its rows look like {name}" for old, name in new.items())
                warning = f"{stops}. If that is one class, pass {renames.as_flag(found)}"
                reports[file_numbers[start]].warnings.append(warning)
