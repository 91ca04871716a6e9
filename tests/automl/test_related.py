"""`--published auto` with checkpoints that were finetuned on a similar task."""

import random

import look_alikes
import numpy as np
import pytest
import torch
from samples import TOPICS, question_rows, stored, write

import selfpretrain
from selfpretrain.automl.fit_data import settle_data
from selfpretrain.automl.learners.related import head_mapping
from selfpretrain.automl.planning import encoders

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_this_process")]


def listing(monkeypatch, hub, related):
    """Publish a related checkpoint and a general one on the fake Hub, and let `auto` choose between those two."""
    look_alikes.encoder("general", seed=1)
    rows = [{"name": f"them/{name}", "weights": 1, "licence": "mit", "english": True} for name in (related, "general")]
    for row in rows:
        row["commit"] = look_alikes.publish(hub, row["name"][5:], row["name"]).partition("@")[2]
    rows[0] |= {"finetuned_on": "their data", "licence": "cc0-1.0"}
    monkeypatch.setattr(encoders, "listed_rows", lambda: rows)
    monkeypatch.setattr(encoders, "is_english", lambda _: True)


def fit(train, test, **flags):
    files = {"validation_file": write("v.jsonl", test[:40]), "test_file": write("test.jsonl", test[40:])}
    flags |= {"published": "auto", "budget": "4m", "use_cpu": True, "published_seeds": 0, "tapt_steps": 0}
    return selfpretrain.fit(write("a.jsonl", train), output_dir="out", published_student_rows=0, **files | flags)


def topic_counter(folder):
    """Save a classifier whose three logits say how much of a text is about each topic."""
    model = look_alikes.encoder(folder, "AutoModelForSequenceClassification", labels=["x", "y", "z"])
    attention = model.bert.encoder.layer[0].attention
    for layer in (attention.self.value, attention.output.dense):
        layer.weight.data = 3 * torch.eye(32)
    model.bert.pooler.dense.weight.data = torch.eye(32) / 4
    model.classifier.weight.data = 8 * torch.eye(3, 32)
    model.save_pretrained(folder)


def pairs(count, seed):
    """Return labelled pairs. Their made-up words keep the rows distinct, and mislead the models of n-grams."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        topic = rng.choice(list(TOPICS))
        words = [" ".join(rng.choices(TOPICS[topic], k=3)), f"w{rng.randrange(10**6)}x"]
        rows.append({"text1": words[0], "text2": words[1], "label": "yes" if topic == "metal" else "no"})
    return rows


def test_a_head_is_mapped_to_the_users_classes():
    logits, truth = 4 * np.eye(3)[[0, 1, 2] * 20], np.array([1, 0, 1] * 20)
    mapping = head_mapping(logits, truth, 3)
    assert ((logits @ mapping[:, :-1].T + mapping[:, -1]).argmax(1) == truth).all()


def test_a_classifier_keeps_its_head_under_the_users_names(monkeypatch, hub):
    topic_counter("classifier")
    listing(monkeypatch, hub, "classifier")
    rare = {word for words in TOPICS.values() for word in words[3:]}
    train = [row for row in pairs(900, 0) if rare.isdisjoint(row["text1"].split())][:60]
    test = [row for row in pairs(1500, 1) if rare.issuperset(row["text1"].split())][:80]
    summary = fit(train, test, published_finetunes=False)
    assert summary["arms"]["related"]["score"] > 0.95 > 0.8 > summary["own"]["score"]
    assert summary["model_arm"] == "related" and any("their data" in note for note in summary["notes"])
    predicted = selfpretrain.predict("out/model", "test.jsonl")
    assert (predicted["prediction"] == predicted["label"]).mean() == summary["model"]["score"]
    assert {encoder["licence"] for encoder in [summary["published"], *summary["published"]["others"]]} == {
        "mit",
        "cc0-1.0",
    }


def test_a_reader_answers_with_its_own_head_and_is_finetuned_from_there(monkeypatch, hub):
    look_alikes.answerer("reader")
    listing(monkeypatch, hub, "reader")
    summary = fit(question_rows(60), question_rows(80, seed=1), reader_steps=2, frozen_steps=0, max_steps=2)
    assert summary["arms"]["related"]["score"] > 0.2
    assert stored(f"out/{summary['arms']['offshelf']['run']}/result.json")["start"].endswith("related")


def test_a_checkpoint_is_not_offered_for_the_data_that_it_saw():
    def offered(file):
        recipe, task = settle_data([write(file, question_rows(60))], {})
        return [encoder.finetuned_on for encoder in encoders.listed_for(recipe, task) if encoder.finetuned_on]

    assert offered("manuals/train.jsonl") == ["SQuAD 1.1"] and offered("SQuAD_v1/train.jsonl") == []
