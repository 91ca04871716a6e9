"""A published model is used by its own conventions, and its weights are never passed off as ours."""

import html
import json
import os
import shutil
from pathlib import Path

import look_alikes
import numpy as np
import pytest
import torch
import yaml
from look_alikes import encoder, publish
from release_jobs import STUDY_FILE
from safetensors.torch import load_file
from samples import TOPICS, quick_fit, stored, tagged_rows, topic_rows, write
from transformers import AutoTokenizer

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.config.scripts import load_script
from selfpretrain_runtime.system import Weighting

pytestmark = pytest.mark.slow

STILL = "--max_steps 1 --learning_rate 0 --validation_size 0 --max_seq_length 32 --disable_tqdm --bf16 false".split()


def finetune(start, rows, *flags, script="finetune"):
    data = ["--train_file", write("a.jsonl", rows)]
    return load_script(script)(["--model_name_or_path", start, *data, *STILL, *map(str, flags)])


def two_classes(fruit, metal):
    names = {"fruit": fruit, "metal": metal}
    return [row | {"label": names[row["label"]]} for row in topic_rows(40) if row["label"] in names]


def head(folder):
    return load_file(f"{folder}/model.safetensors")["classifier.weight"]


@pytest.mark.parametrize(
    ("labels", "kept"),
    [(["keep", "return"], [None, None]), (["0", "1"], [None, None]), (["positive", "unsure"], [1, None])],
)
def test_a_heads_row_is_kept_only_for_a_label_of_its_name(labels, kept):
    encoder("sst", "AutoModelForSequenceClassification", labels=["NEGATIVE", "POSITIVE"])
    result = finetune("sst", two_classes(*labels), "--output_dir", "out")
    assert list(stored("out/config.json")["id2label"].values()) == labels
    wanted = [torch.zeros(32) if row is None else head("sst")[row] for row in kept]
    assert torch.equal(head("out"), torch.stack(wanted))
    assert f"starts afresh for {', '.join(labels[kept.count(1) :])}" in result["warnings"][0]


def test_a_taggers_rows_follow_their_tags_and_no_other_head_takes_them():
    old_tags = ["B-river", "B-PER", "I-PER", "B-LOC", "I-LOC", "I-ORG", "O"]
    encoder("ner", "AutoModelForTokenClassification", labels=old_tags)
    finetune("ner", tagged_rows(30), "--output_dir", "out", script="ner")
    new_tags = stored("out/config.json")["id2label"].values()
    wanted = [head("ner")[old_tags.index(tag)] if tag in old_tags else torch.zeros(32) for tag in new_tags]
    assert torch.equal(head("out"), torch.stack(wanted))

    finetune("ner", [{"text": "iron", "label": tag} for tag in old_tags * 2], "--output_dir", "classes")
    assert not head("classes").any()


def test_regression_from_a_classifier_predicts_in_the_labels_scale():
    encoder("sst", "AutoModelForSequenceClassification", labels=["NEGATIVE", "POSITIVE"])
    rows = two_classes(100_000.5, 300_000.5)
    finetune("sst", rows, "--output_dir", "out")
    mean = np.mean([row["label"] for row in rows])
    assert selfpretrain.predict("out", ["iron"])["prediction"][0] == pytest.approx(mean, rel=1e-3)


@pytest.mark.parametrize(
    ("tags", "wanted"),
    [
        (["PER", "LOC", "ORG"], ["B-PER", "I-PER", "O", "B-LOC", "B-ORG"]),
        (["S-PER", "B-LOC", "E-LOC"], ["B-PER", "B-PER", "O", "B-LOC", "I-LOC"]),
        (["U-PER", "B_LOC", "L_LOC"], ["B-PER", "B-PER", "O", "B-LOC", "I-LOC"]),
    ],
)
def test_a_models_tags_are_read_as_a_files_are(tags, wanted):
    model, words = look_alikes.tagger("tagger", tags), "plum pear and iron nile".split()
    [row] = selfpretrain.predict(model, [" ".join(words)]).to_dict("records")
    assert row["prediction"] == wanted
    assert [span["label"] for span in row["entities"]] == [tag[2:] for tag in wanted if tag[0] == "B"]
    test = write("test.jsonl", [{"tokens": words, "tags": wanted}])
    assert main(["evaluate", model, test, "--output_dir", "scores"]) == 0
    by_script = load_script("ner")(["--model_name_or_path", model, "--test_file", test, *STILL, "--do_predict"])
    assert stored("scores/result.json")["metrics"]["test"]["f1"] == by_script["metrics"]["test"]["f1"] == 1


def test_a_model_that_learnt_to_give_no_answer_gives_none():
    rows = [{"question": "which", "context": context} for context in ("we saw a plum", "we saw some iron")]
    assert selfpretrain.predict(look_alikes.answerer("qa"), rows)["prediction"].tolist() == ["plum", ""]


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode": "max"}, lambda states: states.amax(0)),
        ({"pooling_mode_mean_tokens": True}, lambda states: states.mean(0)),
    ],
)
def test_a_sentence_encoder_is_pooled_truncated_and_prompted_as_it_declares(pooling, pool, caplog):
    model, texts = look_alikes.sentence_encoder("st", pooling, 8, "query: "), ["a plum", "we saw iron near the nile"]
    tokenizer = AutoTokenizer.from_pretrained("st")
    inputs = [tokenizer(f"query: {text}", truncation=True, max_length=8, return_tensors="pt") for text in texts]
    wanted = torch.stack([pool(model(**batch).last_hidden_state[0]) for batch in inputs]).detach()
    assert selfpretrain.load("st").embed(texts) == pytest.approx(
        torch.nn.functional.normalize(wanted).numpy(), abs=1e-5
    )
    assert "1 texts were truncated" in caplog.text


@pytest.mark.parametrize(
    ("model_type", "sizes", "said"),
    [("gpt2", {}, "is a decoder"), ("t5", {"d_kv": 8, "d_ff": 8, "num_decoder_layers": 1}, "is an encoder-decoder")],
)
def test_a_model_that_is_not_an_encoder_is_refused_by_name_before_any_training(model_type, sizes, said, capsys):
    encoder("other", model_type=model_type, **sizes)
    data = write("a.jsonl", topic_rows(60))
    for words in (["embed", "other", data, "--output", "v.npy"], ["fit", data, "--against", "other"]):
        assert main(words) == 2 and f"other {said} ({model_type})" in capsys.readouterr().err
    assert not Path("runs").exists()


def test_a_checkpoint_with_no_tokenizer_gets_only_one_that_the_user_names():
    encoder("named")
    shutil.copytree("named", "bare", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    part = write("part.yaml", "encoder:\n  tokenizer_name: named")
    with pytest.raises(selfpretrain.InputError, match="bare has no usable tokenizer"):
        finetune("bare", topic_rows(20), "--model", part)
    finetune("bare", topic_rows(20), "--tokenizer_name", "named", "--output_dir", "out")
    assert AutoTokenizer.from_pretrained("out").tokenize("old iron") == ["old", "iron"]


def test_a_hub_model_that_changes_gives_a_new_run_and_a_study_does_its_job_again(hub, in_this_process, monkeypatch):
    write("finetune.jsonl", topic_rows(20))
    write("finetune-test.jsonl", topic_rows(5, seed=1))
    grids = [{"task": ["topics"], "arm": ["offshelf"]}]
    study = ["study", write("mine.yaml", json.dumps(STUDY_FILE | {"grids": grids})), "--published", "org/bert", *STILL]
    monkeypatch.setattr(
        "selfpretrain.training.runs.worker.Worker.run",
        lambda _, script, *argv, log: load_script(script)(list(map(str, argv))),
    )
    origins = []
    for seed in (0, 1):
        encoder("bert", seed=seed)
        origins.append([publish(hub, "bert", "org/bert")])
        assert main(study) == main(study) == 0
    runs = [stored(file) for file in Path("runs/finetune").glob("*/run.json")]
    assert sorted(run["outside_weights"] for run in runs) == sorted(origins)


def test_fit_does_not_call_outside_weights_self_pretrained(in_this_process):
    encoder("bert")
    with pytest.raises(selfpretrain.InputError, match="bert holds outside ones.*--against"):
        quick_fit(write("a.jsonl", topic_rows(60)), "--pretrain.model_name_or_path", "bert")


def test_the_against_model_gets_settings_that_suit_it_on_entities(in_this_process):
    encoder("modern", model_type="modernbert", cls_token_id=2, sep_token_id=3, bos_token_id=2, eos_token_id=3)
    summary = quick_fit(write("a.jsonl", tagged_rows(100)), "--against", "modern", "--reader_steps", 0)
    against = summary["arms"]["against"]
    settings = yaml.safe_load(Path("out", against["run"], "recipe.yaml").read_text())["finetune"]
    assert not {"spelling", "position_shift", "revised_ends", "layer_decay", "embedding_noise"} & set(settings)
    assert settings["optim"] == "adamw_torch_fused" and list(against["validation"]) == ["2.5e-05", "7.5e-05"]
    assert stored(f"out/{against['run']}/result.json")["rows"] == summary["rows"]
    assert summary["best"]["outside_weights"] == []


def test_a_further_pretrained_published_encoder_joins_a_fit_under_its_own_name(hub, in_this_process, monkeypatch):
    def every_member(families, labels):
        return [Weighting(name, 1 / len(families), 1, [0] * 3) for family in families for name in family]

    monkeypatch.setattr("selfpretrain.automl.validation.fit_ensemble", every_member)
    encoder("bert")
    origin, data = publish(hub, "bert", "org/bert"), write("a.jsonl", topic_rows(200))
    pretraining = ["--train_file", write("more.jsonl", topic_rows(30, seed=7)), *STILL, "--output_dir", "adapted"]
    load_script("pretrain_mlm")(["--model_name_or_path", "org/bert", *pretraining])

    summary = quick_fit(data, "--pretrained", "adapted", "--own_encoder")
    assert summary["best"]["outside_weights"] == [origin] and origin in summary["headline"]
    runs = {arm: Path("out", summary["arms"][arm]["run"]) for arm in ("self", "tapt")}
    assert [stored(run / "run.json")["outside_weights"] for run in runs.values()] == [[], [origin]]
    assert "muon" not in (runs["tapt"] / "recipe.yaml").read_text()
    assert set(selfpretrain.predict("out", data)["prediction"]) == set(TOPICS)

    assert main(["push", "out"]) == 0
    assert not [name for name, content in hub.repos["user/out"].items() if os.getcwd().encode() in content]
    on_the_ensemble = hub.repos["user/out"]["README.md"].decode().partition("## The best system")[2]
    assert origin in html.unescape(on_the_ensemble)

    by_script = ["--pretrained", "adapted", "--train_file", data, *STILL, "--output_dir", "tuned"]
    load_script("finetune")(by_script)
    assert stored("tuned/run.json")["identity"]["finetune.optim"] == "adamw_torch_fused"
