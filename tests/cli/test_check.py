"""`selfpretrain check` reports how a file is read."""

import json
import subprocess
import sys

from samples import choice_rows, question_rows, tagged_rows, topic_rows, write

from selfpretrain.cli.main import main

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from selfpretrain.cli.main import main; sys.exit(main())"


def test_check_reports_without_torch():
    write("a.csv", "text,label\nred apple,fruit\nRed  apple,fruit\n,fruit\niron bar here,metal\n")
    write("b.csv", "text,label\nred apple,river\n")
    printed = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_TORCH, "check", "a.csv", "--test_file", "b.csv"], text=True
    )
    for line in (
        "train: 3 rows, 1 skipped",
        "2 labels: fruit 2, metal 1",
        "median 2",
        "repeats: 1 rows",
        "a.csv, line 4: skipped",
    ):
        assert line in printed
    assert "overlap: 1 test rows" in printed and "not in train: river" in printed and "apple" not in printed


def test_rows_prints_each_kind_in_its_documented_shape(capsys):
    for rows in (tagged_rows(3), question_rows(3), choice_rows(3), topic_rows(3)):
        assert main(["check", "--rows", write("a.jsonl", rows)]) == 0
        expected = [row | {"text": [row["text"]]} if "text" in row else row for row in rows]
        assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == expected


def test_classes_typed_in_two_ways_are_pointed_out(capsys):
    assert main(["check", write("a.csv", "text,label\nx,Spam\ny,spam.\nz,ham\n")]) == 0
    assert "Spam and spam. count as different classes" in capsys.readouterr().out


def test_bad_input_is_status_2_and_one_line(capsys):
    assert main(["check", "missing.csv"]) == main(["check", "a.csv", "--lable", "x"]) == 2
    assert capsys.readouterr().err.splitlines() == [
        "error: missing.csv: no such file.",
        "error: --lable: unknown flag. Did you mean label?",
    ]
