"""What the small models' recipes do in the real scripts, and how a collapse is met."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import yaml
from samples import SMALL, largest_gap, run, tagged_rows, topic_rows, write
from transformers import AutoTokenizer

import selfpretrain
from selfpretrain.config.flags import split_words
from selfpretrain.config.scripts import load_script
from selfpretrain.errors import CollapseError

pytestmark = pytest.mark.slow


def test_a_rare_word_gets_no_piece_of_its_own():
    write("t.jsonl", [*topic_rows(100), {"text": "quixotic zebu zebu zebu zebu", "label": "fruit"}])
    run("pretrain_mlm", "--train_file", "t.jsonl", "--validation_size", 0, "--vocab_size", 999, "--output_dir", "out")
    assert {"quixotic", "zebu"} & set(AutoTokenizer.from_pretrained("out").get_vocab()) == {"zebu"}


def word_pairs(count, seed):
    """Whether two lists share words. No word tells by itself."""
    dice, words, rows = random.Random(seed), [a + b for a in "bdfgklmnprst" for b in "aeiou"], []
    for shared in dice.choices([0, 3], k=count):
        chosen = dice.sample(words, 8)
        second = dice.sample(chosen[4 - shared : 8 - shared], 4)
        rows.append({"text1": " ".join(chosen[:4]), "text2": " ".join(second), "label": "yes" if shared else "no"})
    return rows


def test_pretraining_on_pairs_teaches_matching():
    data = ["--train_file", write("t.jsonl", word_pairs(600, 0)), "--test_file", write("u.jsonl", word_pairs(200, 1))]
    data += "--hidden_size 128 --embedding_size 128 --pretrain.max_steps 120 --pretrain.batch_size 32".split()
    history = run("pretrain_mlm", *data, "--logging_steps", 20, "--output_dir", "pretrained")["history"]
    overlap = [entry["overlap_loss"] for entry in history if "overlap_loss" in entry]
    assert overlap[-1] < 0.5 * overlap[0]
    short = [*data, "--max_train_samples", 200, "--num_train_epochs", 6, "--embedding_noise", 1]
    ours = run("finetune", *short, "--model_name_or_path", "pretrained", "--output_dir", "ours")
    plain = run("finetune", *short, "--arm", "random", "--wired_heads", "false")
    assert plain["metrics"]["test"]["accuracy"] < 0.7 < 0.9 < ours["metrics"]["test"]["accuracy"]
    run("finetune", *short, "--model_name_or_path", "pretrained", "--embedding_noise", 0, "--output_dir", "quiet")
    assert largest_gap("ours", "quiet") == 0


def test_a_collapsed_run_stops_early_when_asked():
    flags = ["--train_file", write("t.jsonl", topic_rows(100)), "--max_steps", 400, "--logging_steps", 10]
    with pytest.raises(CollapseError, match="masked_loss at step 30 "):
        run("pretrain_mlm", *flags, "--learning_rate", 30, "--stop_on_collapse")


def test_fit_recovers_from_wild_learning_rates_and_says_so(
    in_this_process,
):
    settings = split_words(SMALL)[1] | {"pretrain.max_steps": 100, "pretrain.logging_steps": 10}
    settings |= {"pretrain.learning_rate": 30, "learning_rate": 30, "batch_size": 16, "num_train_epochs": 6}
    settings |= {"hidden_size": 128, "embedding_size": 128, "extra_seeds": 0, "student_rows": 0}
    summary = selfpretrain.fit(write("t.jsonl", topic_rows(400)), budget="1m", output_dir="out", **settings)
    assert summary["notes"][0] == "Pretraining collapsed at learning rate 30, and was started again at 0.002."
    assert json.loads(Path("out/pretrain/result.json").read_text())["metrics"]["validation"]["masked_loss"] < 3.6
    assert summary["arms"]["self"]["learning_rate"] == 0.002 and summary["arms"]["self"]["score"] > 0.9


def test_the_scripts_keep_case_decode_valid_tags_and_split_by_class_unless_told_otherwise():
    def recipe_and_tokens(script, rows, *flags):
        folder = f"{script}{len(flags)}"
        words = ["--train_file", write("a.jsonl", rows), "--arm", "random", "--max_steps", "1", "--output_dir", folder]
        load_script(script)([*words, *flags])
        return yaml.safe_load(Path(folder, "recipe.yaml").read_text()), AutoTokenizer.from_pretrained(folder).tokenize(
            "Nile"
        )

    tagged = [row | {"tokens": ["Nile", *row["tokens"][1:]]} for row in tagged_rows(40)]
    recipe, tokens = recipe_and_tokens("ner", tagged)
    assert recipe["finetune"]["valid_tags"] and tokens == ["Nile"]
    recipe, tokens = recipe_and_tokens("ner", tagged, "--lowercase", "true", "--valid_tags", "null")
    assert "valid_tags" not in recipe["finetune"] and tokens == ["nile"]
    recipe, tokens = recipe_and_tokens("finetune", topic_rows(90))
    assert np.bincount(np.load("finetune0/validation_logits.npz")["labels"]).min() >= 2 and recipe["data"]["stratify"]
    assert "".join(tokens).islower()
