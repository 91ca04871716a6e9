"""Long numbers, addresses and unused columns stay out of what is shared, and no temporary file is left behind."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from samples import QUICK_FIT, SMALL, question_rows, quick_fit, tagged_rows, topic_rows, write

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.config.flags import split_words
from selfpretrain.outputs import Outputs
from selfpretrain_runtime.normalization import normalized, normalized_words
from selfpretrain_runtime.words import words_in

pytestmark = pytest.mark.slow

PLANTED = "card 4539148803436467 or 5500 6712 8834 9921 of quenby.zwirko@wexmail.example"
SAME_SHAPE = "card 7716205598120734 or 3782 8224 6310 0058 of harlan.obrist@dunpost.network"
PARTS = ["4539148803436467", "6712", "quenby", "zwirko", "wexmail"]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("call +1 (415) 555-0132 now", "call +0 (000) 000-0000 now"),
        ("IBAN DE89370400440532013000", "IBAN DE00000000000000000000"),
        ("to Ana.Ruiz+x@mail.co.uk.", "to xxx.xxxx+x@xxxx.xx.xx."),
        ("on 2024-05-17, error 404, $1,372.50, @ana", "on 2024-05-17, error 404, $1,372.50, @ana"),
        ("pH 7.35 7.40 7.45 on 2024-03-01 10:15", "pH 7.35 7.40 7.45 on 2024-03-01 10:15"),
    ],
)
def test_only_the_shape_of_a_long_number_or_an_address_is_kept(text, shape):
    assert normalized(text) == shape
    assert normalized_words(words_in(text)) == words_in(shape)


@given(st.text("0123456789ab.@-+ ()\n\xa0e\u0301ıİ٣", max_size=60))
def test_normalizing_leaves_each_word_in_its_place(text):
    assert len(words_in(normalized(text))) == len(normalized_words(words_in(text))) == len(words_in(text))


def planted_in(row, secret):
    if "tokens" in row:
        return {"tokens": row["tokens"] + words_in(secret), "tags": row["tags"] + ["O"] * len(words_in(secret))}
    key = "context" if "context" in row else "text"
    return row | {key: f"{row[key]} {secret}"}


@pytest.mark.parametrize(("maker", "times"), [(topic_rows, 1), (topic_rows, 6), (tagged_rows, 6), (question_rows, 6)])
def test_nothing_that_is_shared_depends_on_a_planted_number_or_address(in_this_process, hub, maker, times):
    """The same fit is made with other secrets of the same shape. What cannot tell the two apart holds neither."""
    held_out = ["--validation_file", write("v.jsonl", maker(40, seed=1)), "--test_file", write("x.jsonl", maker(40, 2))]
    for name, secret in {"out": PLANTED, "other": SAME_SHAPE}.items():
        rows = [planted_in(row, secret) if place < times else row for place, row in enumerate(maker(80))]
        quick_fit(write(f"{name}.jsonl", rows), *held_out, "--reader_steps", 2, output=name)
    assert Path("out/model/tokenizer.json").read_bytes() == Path("other/model/tokenizer.json").read_bytes()
    members = [file for name in ("linear", "crf", "reader") for file in Path("out").glob(f"*/{name}.safetensors")]
    assert members
    for file in members:
        first, second = (load_file(Path(name, *file.parts[1:])) for name in ("out", "other"))
        tables = [name for name in first if first[name].dtype.kind in "iu"]  # the hashes
        assert tables and all(np.array_equal(first[name], second[name]) for name in tables)

    assert main(["push", "out", "--hub_model_id", "user/shared"]) == 0
    shared = list(hub.repos["user/shared"].values())
    if times == 1:
        assert main(["export", "out", "--output_dir", "service"]) == 0
        shared += [file.read_bytes() for file in Path("service").rglob("*") if file.is_file()]
    # A timing or a digest may hold the same four digits by chance, among others.
    patterns = [rf"(?<![\da-f.]){part}(?![\da-f])" if len(part) == 4 else part for part in PARTS]
    assert not [pattern for pattern in patterns for content in shared if re.search(pattern.encode(), content)]


def test_a_fit_keeps_only_the_used_columns_of_a_dataframe_and_only_in_its_own_folder(in_this_process, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(scratch := Path("scratch").absolute()))
    scratch.mkdir()
    frame = pd.DataFrame(topic_rows(100)).assign(customer=[f"Quenby {number}" for number in range(100)])
    settings = split_words(SMALL + QUICK_FIT)[1]
    summary = selfpretrain.fit(
        frame, test_file=frame[:0:-2].assign(text=lambda rows: rows.text + " now"), output_dir="out", **settings
    )
    assert summary["best"]["score"] > 0.9 and not list(scratch.glob("selfpretrain-*"))
    assert not [file for file in Path().rglob("*") if file.is_file() and b"Quenby" in file.read_bytes()]
    assert len(list(Path("out/dataframes").iterdir())) == 2 and not Path("cache/frames").exists()
    assert main(["cache", "--clear"]) == main(["pretrain_mlm", "out/recipe.yaml", "--output_dir", "again"]) == 0


def test_the_next_command_removes_what_a_killed_one_left_and_spares_a_live_ones():
    killed = "import os, pathlib; from selfpretrain.outputs import Outputs\n"
    killed += "with Outputs('predict').file(pathlib.Path('p.csv')) as file: file.write_text('rows'); os._exit(1)"
    subprocess.run([sys.executable, "-c", killed], check=False)
    assert [file.read_text() for file in Path().glob(".*.partial")] == ["rows"]
    with Outputs("predict").file(Path("slow.csv")) as live:
        live.write_text("slow")
        Outputs("predict").write_text(Path("other.csv"), "other")
    assert Path("slow.csv").read_text() == "slow" and not list(Path().glob(".*"))


@pytest.mark.parametrize("package", ["selfpretrain", "selfpretrain_runtime"])
def test_onnxruntimes_telemetry_is_off_before_it_is_imported(package):
    code = f"import os, sys, {package}; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "1 False\n"
