"""The graph that is built from a checkpoint's weights computes what transformers does."""

import json
import subprocess
import sys
from pathlib import Path

import look_alikes
import numpy as np
import pytest
import torch
import transformers
from samples import TOPICS, topic_rows, write

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.errors import InputError
from selfpretrain.models.applying import open_forward
from selfpretrain.models.loading import load_tokenizer
from selfpretrain.models.onnx_graph import ARCHITECTURES
from selfpretrain.models.placement import Placement
from selfpretrain.models.plain_loading import plain_tokenizer
from selfpretrain.models.pooling_layer import set_pooling
from selfpretrain.models.torch_forward import TorchForward
from selfpretrain.tasks.kind import ANSWERS, CHOICES, TAGS, TEXTS
from selfpretrain_runtime.encoding import PlainTokenizer
from selfpretrain_runtime.members.onnx_run import OnnxRun

LENGTHS = [150, 40, 7, 7, 2]  # the first reaches past the farthest of MPNet's buckets
CPU = Placement("cpu", 1)


def save_network(model_type, head, by_mean=False, **settings):
    """Save a model in which every weight matters, the biases and the LayerNorms too."""
    sizes = {"num_hidden_layers": 2, "max_position_embeddings": 160, "pad_token_id": 1, "embedding_size": 16}
    sizes |= {"hidden_dim": 32} if model_type == "distilbert" else {}
    model = look_alikes.encoder("m", f"AutoModelFor{head}" if head else "AutoModel", model_type, **sizes | settings)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    if by_mean:
        set_pooling(model, by_mean=True)
    model.save_pretrained("m")


def batch(with_types):
    rng, mask = np.random.default_rng(0), np.arange(max(LENGTHS)) < np.array(LENGTHS)[:, None]
    ids = np.where(mask, rng.integers(1, len(look_alikes.WORDS), mask.shape), 1)  # some spell out the pad token
    types = {"token_type_ids": mask * rng.integers(0, 2, mask.shape)} if with_types else {}
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), **types}


def outputs(head, inputs, int8=False):
    """Return the outputs of the graph and of torch, without the padding."""
    run = open_forward("m", head, PlainTokenizer(plain_tokenizer("m").backend_tokenizer, list(inputs), 1), CPU, int8)
    assert isinstance(run, OnnxRun)
    both = run(inputs), TorchForward("m", head, CPU)(inputs)
    return [values[inputs["attention_mask"] > 0] if values.ndim == 3 else values for values in both]


@pytest.mark.parametrize("head", [None, TEXTS, CHOICES, TAGS, ANSWERS])
@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_every_architecture_and_head_agrees_with_transformers(model_type, head):
    save_network(model_type, head)
    found, wanted = outputs(head, batch(with_types=model_type in ("bert", "electra") and head != TAGS))
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("model_type", ["bert", "roberta", "distilbert"])
def test_the_pooling_layer_agrees_though_most_of_it_is_skipped(model_type):
    save_network(model_type, TEXTS, by_mean=True)
    np.testing.assert_allclose(*outputs(TEXTS, batch(with_types=False)), atol=1e-4)


def test_int8_is_close_and_a_row_does_not_depend_on_its_batch():
    save_network("bert", None)
    inputs = batch(with_types=True)
    found, wanted = outputs(None, inputs, int8=True)
    assert 0.001 < np.std(found - wanted) / np.std(wanted) < 0.05
    alone, _ = outputs(None, {name: values[2:3, :7] for name, values in inputs.items()}, int8=True)
    assert (alone == found[190:197]).all()


@pytest.mark.parametrize(
    "settings", [{"hidden_act": "relu"}, {"model_type": "deberta-v2"}], ids=["activation", "architecture"]
)
def test_what_the_graph_does_not_know_goes_to_torch(settings):
    look_alikes.encoder("m", **settings)
    assert isinstance(open_forward("m", None, plain_tokenizer("m"), CPU), TorchForward)


def change(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


def test_weights_in_bf16_are_read():
    model = look_alikes.encoder("m").bfloat16()
    write("t.csv", [{"text": "iron plum"}])
    model.save_pretrained("m")
    # In a new process, as NumPy knows bf16 once `onnx` has been imported.
    subprocess.run([sys.executable, "-m", "selfpretrain", "embed", "m", "t.csv", "--output", "v.npy"], check=True)
    model.float().save_pretrained("m")
    np.testing.assert_allclose(np.load("v.npy"), selfpretrain.load("m").embed(["iron plum"]), atol=1e-4)


@pytest.mark.parametrize("changes", [{"id2label": {0: "a", 1: "b"}}, {"max_position_embeddings": 512}])
def test_a_config_that_does_not_fit_its_weights_is_refused(changes):
    look_alikes.encoder("m", "AutoModelForSequenceClassification", labels="abc")
    change("m/config.json", **changes)
    with pytest.raises(InputError):
        open_forward("m", TEXTS, plain_tokenizer("m"), CPU)


def test_a_network_that_needs_torch_is_exported_by_tracing():
    labels = list(TOPICS)
    look_alikes.encoder(
        "m", "AutoModelForSequenceClassification", labels=labels, hidden_act="relu", initializer_range=0.3
    )
    assert main(["export", "m", "--output_dir", "d"]) == 0
    texts = [row["text"] for row in topic_rows(10)]
    np.testing.assert_allclose(*(selfpretrain.load(name).predict_proba(texts) for name in "md"), atol=1e-4)


@pytest.mark.parametrize(
    "auto", ["AutoModelForMaskedLM", "AutoModelForSequenceClassification", "AutoModelForMultipleChoice"]
)
def test_an_export_embeds_as_its_checkpoint_does(auto):
    look_alikes.encoder("m", auto, initializer_range=0.3)
    assert main(["export", "m", "--output_dir", "d"]) == 0
    texts = [row["text"] for row in topic_rows(10)] + ["iron plum " * 100]
    write("t.csv", [{"text": text} for text in texts])
    wanted = selfpretrain.load("m").embed(texts)
    np.testing.assert_allclose(selfpretrain.load("d").embed(texts), wanted, atol=1e-4)
    assert main(["embed", "d", "t.csv", "--output", "v.npy"]) == 0
    np.testing.assert_allclose(np.load("v.npy"), wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "is_plain"),
    [
        ({}, True),
        ({"split_special_tokens": True}, True),
        ({"do_lower_case": False}, False),
        ({"extra_special_tokens": ["plúm"]}, False),
    ],
)
def test_a_tokenizer_is_read_as_transformers_reads_it_also_where_its_two_files_disagree(changes, is_plain):
    look_alikes.save_tokenizer("m")
    change("m/tokenizer_config.json", **changes)
    ours, theirs, pair = plain_tokenizer("m"), load_tokenizer("m"), ("Iron [SEP] plúm", "東 nile")
    assert isinstance(ours, PlainTokenizer if is_plain else transformers.BertTokenizer)
    assert ours.backend_tokenizer.encode(*pair).ids == theirs(*pair)["input_ids"]
    assert (ours.model_input_names, ours.model_max_length) == (theirs.model_input_names, 64)


WITHOUT_TORCH = """
import sys
import selfpretrain
from selfpretrain.cli.main import main

assert main(["predict", "m", "t.csv", "--output", "p.csv"]) == main(["embed", "m", "t.csv", "--output", "v.npy"]) == 0
assert main(["embed", "m", "t.csv", "--output", "fast.npy", "--fast"]) == 0
selfpretrain.load("m").predict(["iron"])
print(sorted({"torch", "transformers", "sklearn"} & set(sys.modules)))
"""


def test_predict_and_embed_import_no_torch():
    look_alikes.encoder("m", "AutoModelForSequenceClassification", labels=list(TOPICS), initializer_range=0.3)
    write("t.csv", rows := topic_rows(20))
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH], text=True) == "[]\n"
    exact, fast = np.load("v.npy"), np.load("fast.npy")
    assert 0.99 < (exact * fast).sum(1).min() < 0.999999
    np.testing.assert_allclose(selfpretrain.load("m").embed([row["text"] for row in rows], fast=True), fast, atol=1e-6)
