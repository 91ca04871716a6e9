"""Every block of docs/tutorial.md runs, in order. The test plays the person at the spreadsheet."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import SMALL, TOPICS, topic_rows

import selfpretrain
import selfpretrain_runtime
from selfpretrain.cli.main import main

pytestmark = pytest.mark.slow

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
QUICK = "--learning_rates 3e-3 --batch_size 16 --num_train_epochs 4 --extra_seeds 0 --student_rows 0".split()
FINETUNING = [*SMALL[SMALL.index("--finetune.optim") : SMALL.index("--pretrain.bf16")], "--finetune.bf16", "false"]
WRONG, UNLABELLED = range(0, 200, 20), range(200, 260)


def stored(path):
    return json.loads(Path(path).read_text())


def write_tickets():
    """Write the tutorial's files, with some labels wrong and some missing. Return the true rows."""
    truth = pd.DataFrame(topic_rows(260)).rename_axis("id")
    truth.loc[0, "text"] = "=" + truth["text"][0]
    tickets, names = truth.copy(), list(TOPICS)
    tickets.loc[WRONG, "label"] = [names[names.index(label) - 1] for label in truth["label"][WRONG]]
    tickets.loc[UNLABELLED, "label"] = None
    tickets.to_csv("tickets.csv")
    pd.concat([pd.DataFrame(topic_rows(60, seed=1)), truth[UNLABELLED.start :][:3]]).to_csv("test.csv", index=False)
    return truth


def correct_by_hand(truth):
    """Check what `review` listed, and fill in the true labels as a person would."""
    review = pd.read_csv("review.csv").set_index("id")
    assert set(review.index[: len(WRONG)]) == set(WRONG) and review["text"][0] == "'" + truth["text"][0]
    doubtful, asked = review[review["reason"] == "doubtful_label"], review[review["label"].isna()]
    assert len(doubtful) < 2 * len(WRONG) and set(asked.index) == set(UNLABELLED)
    assert (review["prediction"][WRONG] == truth["label"][WRONG]).all()
    assert asked["probability"][:20].mean() < asked["probability"][-20:].mean()
    review.assign(label=truth["label"]).to_csv("review.csv")


def follow_tutorial(truth):
    """Run the tutorial's blocks, and return the variables that its Python defines."""
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", TUTORIAL.read_text(), re.S):
        if language == "python":
            exec(code, names)
            continue
        _, *words = shlex.split(code)
        if words[0] == "fit":
            words += [*QUICK, *(FINETUNING if "--pretrained" in words else SMALL)]
        assert main(words) == 0
        if words[0] == "review":
            correct_by_hand(truth)
    return names


def test_the_tutorial_runs_and_its_model_predicts_alike_when_exported_moved_or_pushed(in_this_process, hub, capsys):
    truth = write_tickets()
    names, output = follow_tutorial(truth), capsys.readouterr()
    assert pd.read_csv("corrected.csv")["label"].tolist() == truth["label"].tolist()

    summary, scores = stored("second/summary.json"), stored("scores/result.json")
    assert summary["pretrained"]["test_rows_seen"] == 0  # though three of them are unlabelled tickets too
    assert (
        Path("second/pretrain/model.safetensors").read_bytes() == Path("first/pretrain/model.safetensors").read_bytes()
    )
    assert scores["metrics"]["test"]["accuracy"] == summary["best"]["score"] > 0.95
    assert f"{100 * summary['model']['score']:.1f} for model/" in output.out

    texts = [*truth["text"][:9], "iron " * 300, "😀"]
    network = selfpretrain.load("second/model")
    assert names["probabilities"](texts) == pytest.approx(network.predict_proba(texts), abs=1e-4)

    exported = selfpretrain_runtime.load("onnx").predict(texts, precision=0.8, top_k=2)
    ours = names["model"].predict(texts, precision=0.8, top_k=2)
    assert [row["probability"] for row in exported] == pytest.approx(ours["probability"].tolist(), abs=1e-4)
    assert [row["familiarity"] for row in exported] == pytest.approx(ours["familiarity"].tolist(), abs=0.06)
    assert exported[-1]["prediction"] is None and list(exported[0]) == list(ours.columns[1:])
    assert selfpretrain.load("onnx").predict_proba(texts) == pytest.approx(
        names["model"].predict_proba(texts), abs=1e-4
    )
    held = b"".join(file.read_bytes() for file in Path("onnx").rglob("*") if file.is_file())
    assert not any(
        text.encode() in held for text in [*truth["text"].str.strip("=")[truth["text"].str.len() > 30], str(Path.cwd())]
    )

    # Moved, without its data, and from the Hub, it gives the same numbers to any number of threads.
    wanted = names["model"].predict_proba(texts)
    shutil.move("second", "moved")
    for name in ("first", "cache"):
        shutil.rmtree(name)
    Path("corrected.csv").unlink()
    assert main(["push", "moved", "--hub_model_id", "user/tickets"]) == 0
    assert "n-grams of your text" in capsys.readouterr().err
    assert not any(
        name.endswith((".npy", ".jsonl", ".html", "export_check.json")) for name in hub.repos["user/tickets"]
    )
    for name in ("moved", "user/tickets"):
        with ThreadPoolExecutor(4) as threads:
            found = np.concatenate(list(threads.map(selfpretrain.load(name).predict_proba, texts)))
        assert found == pytest.approx(wanted, abs=1e-5)
        assert main(["evaluate", name, "test.csv", "--output_dir", "again"]) == 0
        rows = "test" if name == "moved" else "all"  # the record of its training rows is not uploaded
        assert stored("again/result.json")["metrics"]["test"] == pytest.approx(scores["metrics"][rows])
        assert main(["review", name, "tickets.csv", "--output", "again.csv"]) == 0
        assert set(pd.read_csv("again.csv")["id"][: len(WRONG)]) == set(WRONG)
