"""What labelled files say when they are read together: texts with two labels, and classes that changed their name."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from selfpretrain.tasks.tables import renames
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.tables.table import Report
from selfpretrain_runtime.members.ngrams import folded, word_ngrams

KEPT_A_CLASS, KEPT_LETTERS, MOST_FILES = 100, 500, 40
FEWEST_EXPECTED = 3  # rows of a class in the newer files, for it to be missed there
LEAST_SHARE = 0.35  # of a class's rows, under one other name
MOST_LETTERS = 60  # of a label in a remark


@dataclass
class Classes:
    """Of one or more files."""

    counts: Counter[str] = field(default_factory=Counter)
    texts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # a sample

    @classmethod
    def pooled(cls, files: list["Classes"]) -> "Classes":
        pool = cls()
        for own in files:
            pool.counts += own.counts
            for name, texts in own.texts.items():
                pool.texts[name] += texts
        return pool


def votes(learnt: Classes, asked: Classes) -> dict[str, Counter[str]]:
    """For each class of `asked`, what a model of `learnt` calls its sample."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeClassifier
    from sklearn.pipeline import make_pipeline

    words = TfidfVectorizer(analyzer=lambda text: word_ngrams(folded(text), 1), sublinear_tf=True)
    names, texts = zip(*((name, text) for name, own in learnt.texts.items() for text in own), strict=True)
    model = make_pipeline(words, RidgeClassifier(class_weight="balanced")).fit(texts, names)
    return {name: Counter(map(str, model.predict(own))) for name, own in asked.texts.items()}


def successors(older: Classes, newer: Classes) -> renames.Renames:
    """A class that stops may go on as one that starts, or within one that was there before."""
    expected = {name: count * newer.counts.total() / older.counts.total() for name, count in older.counts.items()}
    missing = [name for name in expected if name not in newer.counts]
    stopped = [name for name in missing if expected[name] >= FEWEST_EXPECTED]
    is_same_task = len(stopped) < len(expected) - len(missing) + 2 or len(expected) == len(newer.counts)
    if not stopped or not is_same_task or min(len(expected), len(newer.counts)) < 2:  # files may be sorted by class
        return {}
    by_new_names, by_old_names, found = votes(newer, older), votes(older, newer), {}
    for old in stopped:
        [(nearest, count)] = by_new_names[old].most_common(1)
        # Any class has a nearest one. If that is not new, the old class's rows must also turn up in it.
        turned_up = by_old_names[nearest][old] / by_old_names[nearest].total() * newer.counts[nearest]
        alike = count / by_new_names[old].total() if nearest not in expected else 0
        if alike + turned_up / expected[old] >= LEAST_SHARE and (alike or turned_up >= 2):
            found[old] = nearest
    return found


class History:
    def __init__(self) -> None:
        self.rows = array("q")  # five numbers each: its text, label, file, line, and whether it is checked
        self.labels: dict[str, int] = {}
        self.files: dict[int, Classes] = defaultdict(Classes)

    def add(self, file: int, example: Example, texts: list[str], line: int, is_checked: bool) -> None:
        label, text = example["label"], "\x1f".join(texts)
        shown = ", ".join(map(str, label)) if isinstance(label, list) else str(label)
        number = -1 if label is None else self.labels.setdefault(shown, len(self.labels))
        self.rows.extend([hash(" ".join(text.split())), number, file, line, is_checked])
        if isinstance(label, str):
            self.files[file].counts[label] += 1
            if len(kept := self.files[file].texts[label]) < KEPT_A_CLASS:
                kept.append(" ".join(texts)[:KEPT_LETTERS])

    def settle_conflicts(self, reports: list[Report]) -> list[int]:
        """Returns the rows that a checked label overrules."""
        texts, labels, files, lines, checked = np.frombuffer(self.rows, np.int64).reshape(-1, 5).T
        distinct, counts = np.unique(np.unique(np.c_[texts, labels][labels >= 0], axis=0)[:, 0], return_counts=True)
        disputed = np.flatnonzero(np.isin(texts, distinct[counts > 1]) & (labels >= 0)).tolist()
        given, vouched, names = defaultdict(set), defaultdict(set), list(self.labels)
        for row in disputed:
            given[texts[row]].add(labels[row])
            vouched[texts[row]].update([labels[row]] * int(checked[row]))
        overruled = {row for row in disputed if vouched[texts[row]] and labels[row] not in vouched[texts[row]]}
        for row in disputed:
            listed = " and ".join(sorted(names[label][:MOST_LETTERS] for label in given[texts[row]]))
            fate = "; this row is left out, as the other is checked" * (row in overruled)
            reports[files[row]].remark(int(lines[row]), f"one text has the labels {listed}{fate}")
        return sorted(overruled)

    def notice_renames(self, reports: list[Report]) -> None:
        """The files are taken to be in the order of their age."""
        places, found = list(self.files), dict[str, str]()
        for cut in range(1, len(places) if len(places) <= MOST_FILES else 0):
            older, newer = (Classes.pooled([self.files[at] for at in own]) for own in (places[:cut], places[cut:]))
            if new := {old: name for old, name in successors(older, newer).items() if old not in found}:
                found = renames.one_after_another(found, new)
                stops = " and ".join(f"{old} stops, and its rows look like {name}" for old, name in new.items())
                reports[places[cut]].warnings.append(f"{stops}. If that is one class, pass {renames.as_flag(found)}")
