import numpy as np
import pytest
import torch
from samples import ONE_STEP, TOPICS, at_step, read_lines, run, topic_rows, weights, write
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from selfpretrain.errors import InputError


def pairs(count):
    rows = topic_rows(count)
    return [{"text1": row["text"], "text2": "we saw", "label": list(TOPICS).index(row["label"]) * 2.5} for row in rows]


@pytest.mark.parametrize("kind", ["electra", "roberta", "bert"])
def test_a_linear_head_learns_and_is_saved_as_a_stock_model(kind):
    files = ["--train_file", write("t.jsonl", pairs(100)), "--test_file", write("dev.jsonl", rows := pairs(120)[100:])]
    seen = {}
    with at_step(
        1,
        lambda trainer: seen.update(
            head=[p.shape for n, p in trainer.model.named_parameters() if "classifier" in n or "pooler" in n]
        ),
    ):
        flags = [
            "--arm",
            "random",
            "--model_type",
            kind,
            "--learning_rate",
            1e-2,
            "--dropout",
            0,
            "--output_dir",
            "out",
        ]
        result = run("finetune", "--task", "glue-stsb", *files, *flags)
    assert seen["head"] == [(1, 32), (1,)] and result["metrics"]["test"]["pearson"] > 0.9
    assert result["steps"] == 10 * 7  # each of the 100 pairs in both orders, by 32
    model, found = AutoModelForSequenceClassification.from_pretrained("out", output_loading_info=True)
    assert not any(found.values())
    batch = AutoTokenizer.from_pretrained("out")(
        [(r["text1"], r["text2"]) for r in rows], padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        stock = model(**batch).logits[:, 0].numpy()
    np.testing.assert_allclose(
        stock, [row["prediction"] for row in read_lines("out/test_predictions.jsonl")], atol=1e-4
    )


def test_each_layer_takes_its_share_of_the_learning_rate():
    flags = ["--arm", "random", "--train_file", write("t.jsonl", topic_rows(20)), *ONE_STEP, "--weight_decay", 0]
    for name, more in {"start": ["--learning_rate", 0], "plain": [], "decayed": ["--layer_decay", 0.5]}.items():
        run("finetune", *flags, "--learning_rate", 10, *more, "--output_dir", name)
    start, plain, decayed = map(weights, ("start", "plain", "decayed"))
    for part, share in {
        "classifier.dense": 1,
        "layer.1.output.dense": 1 / 4,
        "layer.0.output.dense": 1 / 8,
        "word_embeddings": 1 / 16,
    }.items():
        [name] = [name for name in start if name.endswith(f"{part}.weight")]
        assert (decayed[name] - start[name]).norm() / (plain[name] - start[name]).norm() == pytest.approx(
            share, rel=1e-3
        )


def test_single_texts_cannot_be_swapped():
    with pytest.raises(InputError, match="swap_pairs needs two text columns"):
        run("finetune", "--arm", "random", "--train_file", write("t.jsonl", topic_rows(20)), "--swap_pairs")
