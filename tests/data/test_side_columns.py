"""Read the columns of --features, --time and --weight, and split by time."""

import numpy as np
import pytest
from samples import examples, run, topic_rows, write

from selfpretrain.cli.main import main
from selfpretrain.config.schema import Data
from selfpretrain.data.task import load_task
from selfpretrain.errors import InputError
from selfpretrain.training.batches import EpochOrder
from selfpretrain_runtime.side_columns import SideColumn


@pytest.mark.parametrize(
    ("column", "alike"),
    [
        (SideColumn("x", "number"), [1500, 1500.0, "1500", "1500.00", "$1,500", " 1 500 "]),
        (SideColumn("x", "number", decimal=","), [1500.5, "1500,5", "1.500,50 €"]),
        (SideColumn("x", "number"), [None, "", " ", float("nan"), "N/A"]),
        (SideColumn("x", "category"), [15, 15.0, "15", "15.00"]),
        (SideColumn("x", "category"), ["New York", "new  york "]),
        (
            SideColumn("x", "date", day_first=True),
            ["03/02/2015", "3.2.15", "2015-02-03", "2015/2/3", "3 Feb 2015", "03-Feb-15"],
        ),
        (SideColumn("x", "date"), ["02.2015", "2/2015", "02-2015", "2015-02", "Feb 2015"]),
        (SideColumn("x", "date"), ["2015-02-03T12:00:00+01:00", "Feb 3, 2015 11:00 am"]),
    ],
)
def test_one_value_reads_the_same_however_it_is_written(column, alike):
    assert len({column.read(cell) for cell in alike}) == 1


@pytest.mark.parametrize(
    ("kind", "cell"), [("number", "15,50"), ("number", "inf"), ("date", "May"), ("date", "15"), ("date", "2/3/2015")]
)
def test_a_cell_that_could_be_misread_is_refused_without_being_quoted(kind, cell):
    with pytest.raises(ValueError, match=f"^its x is not a {kind}$"):
        SideColumn("x", kind).read(cell)


def test_a_row_with_features_needs_no_text_and_no_other_column_is_read():
    content = "note,price,shop,secret,label\nfine,15.00,A,s,a\n,7,,s,b\n,,,s,b\n"
    found, remarks = examples("a.csv", content, feature_column_names=["price", "shop"], text_column_names=["note"])
    assert found == [
        {"text": ["fine"], "label": "a", "features": ["15.0", "a"]},
        {"text": [""], "label": "b", "features": ["7.0", None]},
    ]
    assert "no text" in remarks[0]


def dated(dates, **options):
    rows = [
        row | {"text": f"{row['text']} {'x' * n}", "when": date}
        for n, (row, date) in enumerate(zip(topic_rows(len(dates)), dates, strict=True))
    ]
    return load_task(Data(train_file=[write("a.jsonl", rows)], time_column_name="when", **options), "required")


def test_the_latest_rows_are_held_out_and_one_time_is_never_divided():
    days = np.random.default_rng(0).permutation(np.repeat(np.arange(1, 21), 5))
    task = dated([f"{day}/01/2020" for day in days], test_size=22, validation_size=10)
    found = {name: set(days[split.rows]) for name, split in task.splits.items()}
    assert found == {"train": set(range(1, 15)), "validation": {15, 16}, "test": {17, 18, 19, 20}}


def test_an_order_of_day_and_month_that_the_column_does_not_settle_is_asked_about():
    dates = ["01/02/2020", "02/01/2020", "01/01/2020"] * 10
    with pytest.raises(InputError, match="column when: .* --day_first"):
        dated(dates)
    for day_first, latest in ((True, 0), (False, 1)):
        assert set(dated(dates, day_first=day_first, validation_size=10).splits["validation"].rows % 3) == {latest}
    with pytest.raises(InputError, match="some dates have the day first"):
        dated([*dates, "13/01/2020", "01/13/2020"])


def test_months_that_look_like_numbers_are_split_by_their_year():
    task = dated(["11.2019", "01.2020", "12.2019"] * 10, validation_size=10)
    assert set(task.splits["validation"].rows % 3) == {1}


def test_a_script_says_that_it_does_not_read_side_columns():
    rows = [row | {"price": number} for number, row in enumerate(topic_rows(20))]
    flags = ["--train_file", write("a.jsonl", rows), "--feature_column_names", "price", "--max_steps", 1]
    warnings = run("finetune", *flags, "--arm", "random", "--output_dir", "out")["warnings"]
    assert any("reads only the text" in warning for warning in warnings)


def test_a_late_repeat_of_a_training_row_is_not_scored():
    rows = [{"text": f"text {'x' * (n % 35)}", "label": "ab"[n % 2], "when": n} for n in range(40)]
    task = load_task(Data(train_file=[write("a.jsonl", rows)], time_column_name="when", test_size=10), "required")
    assert task.splits["test"].rows.tolist() == [30, 31, 32, 33, 34] and task.late_repeats() == 5


def test_two_rows_are_repeats_only_if_their_features_agree_too():
    train = [{"text": text, "price": n, "label": "ab"[n % 2]} for n, text in enumerate(["thanks", ""] * 20)]
    test = [{"text": text, "price": price, "label": "a"} for text in ("thanks", "") for price in ("2.00", "3", 99)]
    files = {"train_file": [write("a.jsonl", train)], "test_file": [write("b.jsonl", test)]}
    options = Data(**files, feature_column_names=["price"], unseen_only=True, group_near_copies=True)
    task = load_task(options, "required")
    assert task.left_out("test").rows.tolist() == [0]
    assert all(texts == ["thanks"] for split in task.corpus for texts in split.texts())


def test_check_lists_the_columns_that_could_be_features(capsys):
    rows = [
        row | {"id": n, "price": n % 7, "same": "x", "day": f"2020-01-{1 + n % 28}"}
        for n, row in enumerate(topic_rows(60))
    ]
    assert main(["check", write("a.jsonl", rows)]) == 0
    assert "if new rows will have them: price, day\n" in capsys.readouterr().out
    assert main(["check", "a.jsonl", "--features", "prize"]) == 2 and "price" in capsys.readouterr().err


def test_weighted_rows_come_as_often_as_their_weights_say():
    weights = np.tile([0.5, 1.5, 0.25, 1.75], 16)
    order = EpochOrder(np.ones(64), 8, "random", 0, weights)
    counts = sum(np.bincount(order.epoch(number).ravel(), minlength=64) for number in range(200))
    np.testing.assert_allclose(counts / 200, weights, atol=0.12)


def test_rows_without_text_and_recurring_texts_with_other_features_are_held_out_like_any_others():
    rows = [
        {"text": "thanks a lot" * (n % 2), "price": n % 2 * n, "when": n, "label": "ab"[n % 3 % 2]} for n in range(100)
    ]
    common = {"train_file": [write("a.jsonl", rows)], "feature_column_names": ["price"], "group_near_copies": True}
    by_time = load_task(Data(**common, time_column_name="when", test_size=20), "required")
    assert by_time.splits["test"].rows.tolist() == list(range(80, 100))
    at_random = load_task(Data(**common, test_size=40), "required")
    assert 10 < sum(at_random.splits["test"].rows % 2 == 0) < 30


@pytest.mark.parametrize(
    ("cell", "found"),
    [
        ("2020-01-15", "date"),
        ("2020/3/18", "date"),
        ("24-02-2015 11:35", "date"),
        ("1.234.567", "number"),
        ("330XX", "category"),
    ],
)
def test_a_columns_type_is_told_from_its_cells(cell, found):
    file = write("a.jsonl", [row | {"x": cell} for row in topic_rows(20)])
    task = load_task(Data(train_file=[file], feature_column_names=["x"]), "required")
    assert [column["type"] for column in task.splits["train"].side_layout["features"]] == [found]
