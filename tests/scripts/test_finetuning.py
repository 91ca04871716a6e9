import random
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import save_file
from samples import LEARN, TOPICS, largest_gap, read_lines, run, sentence, topic_rows, weights, write
from transformers import pipeline

from selfpretrain.config.scripts import load_script
from selfpretrain.errors import InputError

pytestmark = pytest.mark.slow

DATA = ("--train_file", "train.jsonl", "--test_file", "test.jsonl")
WITHOUT_US = """
import sys
sys.modules["selfpretrain"] = None
from transformers import pipeline
print(*(row["label"] for row in pipeline("text-classification", "out")(["we saw iron zinc", "the plum pear"])))
"""


def write_task(rows):
    write("train.jsonl", rows[:-60])
    write("test.jsonl", rows[-60:])


def test_pretrain_then_finetune_then_a_stock_pipeline():
    write_task(topic_rows(360))
    flags = [*DATA, "--learning_rate", 1e-2, "--batch_size", 16, "--output_dir", "out"]
    with pytest.raises(InputError, match="no finished pretraining run") as refusal:
        run("finetune", *flags)
    _, script, *argv = shlex.split(str(refusal.value).splitlines()[1])
    load_script(script)(argv)
    with pytest.raises(InputError, match="add: --pretrain.max_steps 6"):
        run("finetune", *flags, "--pretrain.max_steps", 7)

    result = run("finetune", *flags)
    assert result["format"] == 1 and result["start"].startswith("runs/pretrain/tiny-")
    assert result["metrics"]["test"]["accuracy"] > 0.9
    saved = np.load("out/test_logits.npz")
    assert saved["ids"].tolist() == [str(line) for line in range(1, 61)]
    assert (saved["logits"].argmax(1) == saved["labels"]).mean() == result["metrics"]["test"]["accuracy"]
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_US], text=True).split() == ["metal", "fruit"]

    load_script("finetune")(["out/recipe.yaml", "--output_dir", "again"])
    assert largest_gap("out", "again") == 0


def test_regression_on_pairs_whose_second_text_decides():
    dice = random.Random(0)
    topics = dice.choices(list(TOPICS), k=360)
    write_task(
        [
            {"sentence1": sentence(dice), "sentence2": sentence(dice, t), "label": list(TOPICS).index(t) + 1}
            for t in topics
        ]
    )
    result = run("finetune", *DATA, *LEARN, "--kind", "regression")
    assert result["metrics"]["test"]["pearson"] > 0.9


def test_regression_on_large_amounts_saves_a_stock_model_in_their_units():
    prices = {"fruit": 100_000.5, "metal": 250_000, "river": 900_000}
    write_task([row | {"label": prices[row["label"]]} for row in topic_rows(360)])
    result = run("finetune", *DATA, *LEARN, "--metric_for_best_model", "loss", "--output_dir", "out")
    assert result["metrics"]["test"]["loss"] ** 0.5 < 80_000
    stock = pipeline("text-classification", "out")(read_lines("test.jsonl")[0]["text"])[0]["score"]
    assert stock == pytest.approx(read_lines("out/test_predictions.jsonl")[0]["prediction"], rel=1e-4)


def test_multilabel():
    dice = random.Random(0)
    chosen = [dice.sample(list(TOPICS), dice.randint(1, 2)) for _ in range(460)]
    write_task([{"text": sentence(dice, *topics), "labels": topics} for topics in chosen])
    assert run("finetune", *DATA, *LEARN)["metrics"]["test"]["micro_auc"] > 0.9


def test_early_stopping_keeps_the_best_checkpoint():
    write_task(topic_rows(260))
    result = run("finetune", *DATA, *LEARN, "--num_train_epochs", 20, "--output_dir", "out")
    scores = {entry["step"]: entry["eval_accuracy"] for entry in result["history"] if "eval_accuracy" in entry}
    best = max(scores, key=scores.get)
    assert result["best_step"] == best and list(scores)[-4] == best and len(scores) < 20
    assert largest_gap("out", f"out/checkpoint-{best}", but="out_proj") == 0  # which is calibrated


def test_few_labels_shrink_validation_and_a_constant_model_is_reported():
    write_task(topic_rows(460))
    result = run("finetune", *DATA, *LEARN, "--max_train_samples", 12, "--learning_rate", 1, "--max_seq_length", 8)
    assert result["rows"] == {"train": 12, "validation": 12, "test": 60}
    assert any("same answer" in warning for warning in result["warnings"])
    assert any("of 60 test texts" in warning for warning in result["warnings"])


def test_scoring_a_checkpoint_takes_integer_labels_as_its_class_ids():
    write_task(rows := topic_rows(360))
    trained = run("finetune", *DATA, *LEARN, "--labels", "river", "fruit", "metal", "--output_dir", "out")
    ids = {"river": 0, "fruit": 1, "metal": 2}
    write("ids.jsonl", [row | {"label": ids[row["label"]]} for row in rows[-60:]])
    write("bare.txt", "iron zinc and copper\nthe nile rhine")
    flags = ["--model_name_or_path", "out", "--validation_file", "ids.jsonl", "--test_file", "bare.txt"]
    scored = run("finetune", *flags, "--do_eval", "--do_predict", "--output_dir", "scored")
    assert scored["metrics"] == {"validation": pytest.approx(trained["metrics"]["test"], rel=1e-4), "test": {}}
    assert [row["prediction"] for row in read_lines("scored/test_predictions.jsonl")] == ["metal", "river"]


def test_a_checkpoint_without_encoder_weights_is_refused():
    write_task(topic_rows(100))
    run("pretrain_mlm", *DATA, "--output_dir", "broken")
    kept = {name.partition(":")[2]: value for name, value in weights("broken").items() if "layer.1" not in name}
    save_file(kept, Path("broken/model.safetensors"))
    with pytest.raises(InputError, match="lacks 16 of the encoder's weights"):
        run("finetune", *DATA, "--model_name_or_path", "broken")
