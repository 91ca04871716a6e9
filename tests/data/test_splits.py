"""Splits are stratified and seeded, and no held-out text reaches training."""

from collections import Counter

import numpy as np
import pytest
from samples import question_rows, write

from selfpretrain.automl.fit_data import settle_data
from selfpretrain.config.schema import Data
from selfpretrain.data.task import check_classes, load_task
from selfpretrain.errors import InputError


def task_of(rows, **options):
    return load_task(Data(train_file=[write("train.jsonl", rows)], **options), "required")


def test_a_stratified_split_keeps_shares_and_leaves_a_rare_class_in_train():
    rows = [{"text": f"t{n}", "label": "rare" if n == 0 else "a" if n % 5 else "b"} for n in range(501)]
    splits = task_of(rows, stratify=True, test_size=100, validation_size=50).splits
    assert Counter(splits["test"].labels) == {"a": 80, "b": 20} and Counter(splits["validation"].labels) == {
        "a": 40,
        "b": 10,
    }
    assert sorted(name for split in splits.values() for name in split.ids) == sorted(map(str, range(1, 502)))
    assert task_of(rows, stratify=True, test_size=100, split_seed=1).splits["test"].ids != splits["test"].ids


def test_groups_and_duplicates_stay_in_one_split():
    rows = [{"text": f"t{n % 150}", "label": n % 2, "customer": n // 4} for n in range(200)]
    splits = task_of(rows, group_column_name="customer", test_size=0.3).splits
    for key in ("text", "customer"):
        sides = [{rows[row][key] for row in split.rows} for split in splits.values()]
        assert len(sides) == 3 and sum(map(len, sides)) == len(set.union(*sides))


def test_rows_without_a_label_are_text_for_the_corpus():
    task = task_of([{"text": f"t{n}", "label": n % 2 if n < 20 else None} for n in range(30)])
    assert [len(split) for split in task.corpus] == [18, 10]


def test_class_ids_come_from_training_and_a_new_class_gets_a_warning(caplog):
    rows = [{"text": f"t{n}", "label": label} for n, label in enumerate(["10", "9", "1.0"])]
    task = task_of(rows, validation_file=[write("v.csv", "text,label\nx,1\ny,10\nz,7\n")])
    check_classes(task)
    assert (
        task.classes == ["1", "9", "10"] and "classes that training lacks, and they count as errors: 7" in caplog.text
    )
    with pytest.raises(InputError, match=r"v.csv: most of its labels \(yes\)"):
        check_classes(task_of(rows, validation_file=[write("v.csv", "text,label\nx,yes\n")]))


def test_later_files_are_read_by_the_training_files_columns():
    rows = [
        {"title": f"a long title {n}", "body": f"a long body {n}", "year": 2000 + n, "score": n / 2} for n in range(9)
    ]
    test = task_of(rows, test_file=[write("t.csv", "body,year,Title\nb,2001,t\n")]).splits["test"]
    assert [(row["text"], row["label"]) for row in test.examples()] == [(["t", "b"], None)]
    with pytest.raises(InputError, match="training has 2 text column"):
        task_of(rows, test_file=[write("t.csv", "text,score\nb,1\n")])


def test_a_test_files_choices_are_numbered_like_the_training_files():
    rows = [{"context": f"c{n}", "choices": ["x", "y", "z"], "label": n % 3 + 1} for n in range(9)]
    assert task_of(rows, test_file=[write("t.jsonl", rows[:2])]).splits["test"].labels == [0, 1]
    sums = [{"context": f"1+{n}", "choices": ["1", "2", "3"], "label": n + 1} for n in range(2)]
    with pytest.raises(InputError, match="--choice_answers"):
        task_of(sums)
    assert task_of(sums, choice_answers="text", validation_size=0).splits["train"].labels == [0, 1]


def test_held_out_passages_and_groups_do_not_return_as_unlabelled_text():
    rows = [row | {"user": number} for number, row in enumerate(question_rows(20))]
    dump = [{"question": "another", "context": row["context"]} for row in rows]
    notes = [{"text": f"note {number}", "user": number} for number in range(20)]
    extra = [write("dump.jsonl", dump), write("notes.jsonl", notes)]
    task = task_of(rows, validation_size=5, unlabeled_file=extra, group_column_name="user")
    assert [len(split) for split in task.corpus] == [15, 30]


def test_rows_come_back_in_any_order_across_stored_batches(monkeypatch):
    monkeypatch.setattr("selfpretrain.data.store.FETCHED_AT_ONCE", 700)
    file = write("t.txt", "".join(f"row {number}\n" for number in range(2500)))
    stored = load_task(Data(train_file=[file], validation_size=0), "unused").corpus[0].stored
    rows = np.random.default_rng(0).integers(2500, size=1500)
    assert [example["text"] for example in stored.examples(rows)] == [[f"row {number}"] for number in rows]


def test_fit_keeps_the_pieces_of_a_text_in_its_split():
    wholes = [[f"w{row}x{position}" for position in range(6)] for row in range(60)]
    rows = [{"text": " ".join(words[start:]), "label": "ab"[start % 2]} for words in wholes for start in range(4)]
    _, task = settle_data([write("a.jsonl", rows)], {})
    sides = [{example["text"][0].split()[-1] for example in split.examples()} for split in task.splits.values()]
    assert len(sides) == 3 and sum(map(len, sides)) == 60
