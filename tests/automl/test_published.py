"""`fit --published`, with a look-alike that knows words which the labelled rows never show."""

import html
import json
from pathlib import Path

import look_alikes
import numpy as np
import pytest
import yaml
from samples import TOPICS, question_rows, quick_fit, stored, tagged_rows, topic_rows, write
from transformers import XLMRobertaTokenizer

import selfpretrain
from selfpretrain.automl.fit_data import settle_data
from selfpretrain.automl.planning import encoders
from selfpretrain.automl.planning.measuring import measure
from selfpretrain.automl.planning.setup import choose_setup
from selfpretrain.automl.reporting.verdict import summary_text
from selfpretrain.cli.main import main
from selfpretrain.config.flags import split_words
from selfpretrain.errors import InputError
from selfpretrain.models.loading import load_tokenizer
from selfpretrain.models.sentence_encoders import for_unspaced_words
from selfpretrain_runtime.encoding import IGNORE, Limits, one_by_one
from selfpretrain_runtime.kinds import tags

pytestmark = pytest.mark.slow

RARE = {word for words in TOPICS.values() for word in words[3:]}


def with_words(rows, are_rare):
    """Return the rows whose topic words are all rare, or all common."""

    def topic_words(row):
        return set(row.get("tokens") or row["text"].split()) & set(sum(TOPICS.values(), []))

    return [row for row in rows if all((word in RARE) == are_rare for word in topic_words(row))]


def files_of(maker):
    """Write the three splits, and return their flags. Validation and test rows have only words that training lacks."""
    train = write("train.jsonl", with_words(maker(500), False)[:100])
    validation, test = (with_words(maker(400, seed=seed), True)[:60] for seed in (1, 2))
    return [train, "--validation_file", write("v.jsonl", validation), "--test_file", write("test.jsonl", test)]


def test_outside_weights_are_scored_against_the_data_alone_and_credited(in_this_process, hub):
    look_alikes.encoder("theirs")
    write("theirs/README.md", "---\nlicense: mit\n---\n")
    pinned = look_alikes.publish(hub, "theirs", "them/encoder")
    flags = [*files_of(topic_rows), "--published", "them/encoder", "--tapt_steps", 3, "--published_student_rows", 150]
    flags += ["--published_seeds", 1]
    summary = quick_fit(*flags)

    best, own = summary["best"], summary["own"]
    assert best["score"] > 0.9 > 0.7 > own["score"] and summary["outside_gain"]["interval"][0] > 0
    assert best["outside_weights"] == [pinned] and own["outside_weights"] == []
    assert {"offshelf", "tapt", "self", "random"} <= set(summary["arms"])
    assert summary["verdict"][1].startswith("The published model helped") and "too short" in summary["verdict"][2]
    assert Path(f"out/adapted-{summary['arms']['offshelf']['learning_rate']:g}").is_dir()  # and not at tiny's rate
    assert stored("out/published_student/member.json")["outside_weights"] == [pinned]
    assert f"{pinned} (licence: mit)" in Path("out/report.html").read_text()

    assert main(["evaluate", "out", "test.jsonl", "--output_dir", "scores"]) == 0
    assert stored("scores/result.json")["metrics"]["test"]["accuracy"] == best["score"]
    assert selfpretrain.load("out").embed(["a mango"]).shape == (1, 32)
    assert main(["push", "out", "--hub_model_id", "user/ours"]) == 0
    assert f"{pinned} (licence: mit)" in html.unescape(hub.repos["user/ours"]["README.md"].decode())
    assert selfpretrain.predict("user/ours", ["a mango"])["prediction"][0] == "fruit"

    Path("out/summary.json").unlink()  # as if it had been stopped at the very end
    assert quick_fit(*flags)["best"] == best
    again = quick_fit(*files_of(topic_rows), "--pretrained", "out", output="again")
    assert again["best"]["outside_weights"] == [pinned]


def test_without_finetuning_the_frozen_encoder_still_gives_its_gain(in_this_process):
    look_alikes.encoder("theirs")
    summary = quick_fit(*files_of(topic_rows), "--published", "theirs", "--published_finetunes", "false")
    assert "offshelf" not in summary["arms"] and summary["published"]["only_frozen"]
    assert summary["best"]["score"] > 0.9 > 0.7 > summary["own"]["score"]


def short_fit(maker, *flags):
    """Fit with the look-alike on a budget that leaves no time for our own networks."""
    names, given = split_words([*files_of(maker), "--published", "theirs", *map(str, flags)], {})
    return selfpretrain.fit(names, budget="4m", use_cpu=True, published_seeds=0, **{"output_dir": "out"} | given)


def test_a_short_budget_goes_to_the_encoder_and_the_verdict_says_so(in_this_process):
    look_alikes.encoder("theirs")
    flags = ["--tapt_steps", 0, "--published_student_rows", 0]
    summary = short_fit(topic_rows, *flags)
    assert set(summary["arms"]) == {"tfidf", "offshelf"} and not Path("out/pretrain").exists()
    assert summary["best"]["score"] > 0.9 > 0.7 > summary["own"]["score"] and summary["model_arm"] == "offshelf"
    assert any("was not measured" in line for line in summary["verdict"]) and summary["benefit"] is None
    assert summary["rows"] == {"train": 100, "validation": 60, "test": 60}
    assert main(["evaluate", "out/model", "test.jsonl", "--output_dir", "scores"]) == 0
    assert stored("scores/result.json")["metrics"]["test"]["accuracy"] == summary["model"]["score"]

    Path("out/summary.json").unlink()
    assert selfpretrain.fit("out/recipe.yaml", output_dir="out")["best"] == summary["best"]


def test_a_fit_that_finetuned_nothing_predicts_and_says_what_it_lacks(in_this_process, capsys):
    look_alikes.encoder("theirs")
    summary = short_fit(topic_rows, "--published_finetunes", "false", "--max_seq_length", 8)
    assert "model" not in summary and "model/" not in summary_text(summary) and summary["cut_share"]["test"] > 0
    summary = short_fit(topic_rows, "--published_finetunes", "false", "--output_dir", "whole")
    assert summary["best"]["score"] > 0.9 and summary["cut_share"] == {"train": 0, "test": 0}
    assert selfpretrain.predict("whole", ["a mango"])["prediction"][0] == "fruit"
    assert main(["push", "whole"]) == 2 and "finetuned nothing" in capsys.readouterr().err

    for folder in ("whole", "repeated"):
        assert selfpretrain.fit("whole/recipe.yaml", output_dir=folder)["best"] == summary["best"]
    with pytest.raises(InputError, match="holds the work of other data or settings"):
        short_fit(topic_rows, "--output_dir", "whole")
    assert Path("whole/frozen/member.json").is_file()


def test_a_tagger_on_a_short_budget_does_without_our_networks_too(in_this_process):
    look_alikes.encoder("theirs")
    summary = short_fit(tagged_rows, "--tapt_steps", 0, "--frozen_steps", 150)
    assert set(summary["arms"]) == {"crf", "offshelf"} and summary["best"]["score"] > 0.9 > summary["own"]["score"]


def test_own_networks_can_be_left_out_only_beside_an_encoder():
    with pytest.raises(InputError, match="own_networks: false is for a fit with --published"):
        quick_fit(write("a.jsonl", topic_rows(60)), "--own_networks", "false")


def test_a_tagger_gains_from_them_too(in_this_process):
    look_alikes.encoder("theirs")
    summary = quick_fit(*files_of(tagged_rows), "--published", "theirs", "--frozen_steps", 150, "--reader_steps", 5)
    assert summary["best"]["score"] > 0.9 > 0.7 > summary["own"]["score"]
    assert selfpretrain.predict("out", ["we saw cobalt"])["prediction"][0] == ["O", "O", "B-metal"]


def test_a_model_that_cannot_be_downloaded_stops_it_before_any_work(hub):
    with pytest.raises(InputError, match="cannot be downloaded.*--published FOLDER"):
        quick_fit(write("a.jsonl", topic_rows(60)), "--published", "auto")
    assert not Path("out").exists()


CHINESE = [{"text": f"这是第{place}条评论，质量很好", "label": "ab"[place % 2]} for place in range(60)]


@pytest.mark.parametrize(
    ("rows", "at_leisure", "in_a_hurry"),
    [
        (topic_rows(60), "all-mpnet-base-v2", "all-MiniLM-L6-v2"),
        (question_rows(60), "roberta-base", "all-MiniLM-L6-v2"),
        (CHINESE, "xlm-roberta-base", "paraphrase-multilingual-MiniLM-L12-v2"),
    ],
)
def test_auto_chooses_by_language_task_and_time(rows, at_leisure, in_a_hurry):
    recipe, task = settle_data([write("a.jsonl", rows)], {})
    facts = measure(task, recipe, tuple(encoders.listed_for(recipe, task)))
    chosen = [choose_setup(facts, seconds, {}).finetuned for seconds in (86400, 0.001)]
    assert [Path(own.name).name.partition("@")[0] for own in chosen] == [at_leisure, in_a_hurry]
    assert all(len(own["commit"]) == 40 and own["licence"] in ("mit", "apache-2.0") for own in encoders.listed_rows())


def test_a_tagger_reads_unspaced_text_in_its_own_pieces_also_after_saving():
    names = ("<s>", "<pad>", "</s>", "<unk>", "▁", "東", "京", "東京", "へ", "N", "ew", "▁Y", "<mask>")
    for_unspaced_words(XLMRobertaTokenizer([(name, -1.0) for name in names])).save_pretrained("saved")
    tokenizer, words = load_tokenizer("saved", add_prefix_space=True), ["東", "京", "へ", "New", "Y"]
    rows = tags.encode(tokenizer, {"tokens": [words]}, Limits(32))
    assert tokenizer.convert_ids_to_tokens(rows["input_ids"][0][1:-1]) == ["東京", "へ", "N", "ew", "▁Y"]
    assert rows["words"][0][1:-1] == [0, 2, 3, IGNORE, 4]

    assert tags.encode(tokenizer, {"tokens": [["へ", "", "Y"]]}, Limits(32))["words"][0][1:-1] == [0, 1, 2]

    classes = ["O", "B-city", "I-city"]
    by_token = 5 * np.eye(3)[[0, 1, 0, 1, 0, 2, 0]]
    [found] = tags.word_logits(one_by_one(rows), [by_token], [len(words)], classes)
    assert [classes[best] for best in found.argmax(1)] == ["B-city", "I-city", "O", "B-city", "I-city"]


def test_a_row_that_is_its_classs_name_does_not_validate_a_member_that_learnt_that_name(in_this_process):
    look_alikes.encoder("theirs", initializer_range=0.3)
    names = [f"{word}_{other}" for word in sum(TOPICS.values(), []) for other in ("old", "new")]
    rows = write("t.jsonl", [{"text": name.replace("_", " "), "label": name} for name in names])
    selfpretrain.fit(
        rows, kind="classification", published="theirs", published_finetunes=False, budget="1m", output_dir="out"
    )
    assert stored("out/best/blend.json")["validation"] == 0 == stored("out/summary.json")["best"]["score"]


def test_a_fit_that_goes_on_from_its_recipe_keeps_the_users_flags_for_its_encoder(in_this_process):
    look_alikes.encoder("theirs")
    flags = {"batch_size": 5, "windows": True, "doc_stride": 3, "max_steps": 2, "own_networks": False}
    selfpretrain.fit(write("t.jsonl", topic_rows(60)), published="theirs", output_dir="out", **flags)
    for name in ("summary.json", "offshelf.yaml"):
        Path("out", name).unlink()
    write("out/plan.json", json.dumps(stored("out/plan.json") | {"done": [], "fit_seconds": None}))
    selfpretrain.fit("out/recipe.yaml", output_dir="out")
    settings = yaml.safe_load(Path("out/offshelf.yaml").read_bytes())["finetune"]
    assert {"batch_size": 5, "windows": True, "doc_stride": 3}.items() <= settings.items()
