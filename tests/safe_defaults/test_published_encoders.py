"""Given only a checkpoint and a file, every script suits itself to the checkpoint, and saves a stock model."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import yaml
from huggingface_hub import ModelCard
from look_alikes import encoder, publish, sentence_encoder
from safetensors.torch import load_file, save_file
from samples import MAKERS, ask_to_stop, at_step, largest_gap, read_lines, stored, topic_rows, write
from torch.nn import functional as F

import selfpretrain
from selfpretrain.automl.learners import frozen
from selfpretrain.automl.learners.encoder_files import save_encoder
from selfpretrain.cli.main import main
from selfpretrain.config.scripts import load_script
from selfpretrain.errors import RunError
from selfpretrain.inference.fits.loading import CheckpointBackend
from selfpretrain.models.files import model_file
from selfpretrain.models.placement import Placement
from selfpretrain.models.pooling_layer import set_pooling
from selfpretrain.models.suited_settings import suitable_learning_rate
from selfpretrain_runtime.members.frozen import Frozen
from selfpretrain_runtime.members.onnx_run import OnnxRun

pytestmark = pytest.mark.slow

MEAN = {"pooling_mode_mean_tokens": True}
FAMILIES = {
    "distilbert": {"hidden_dim": 32},
    "xlm-roberta": {"type_vocab_size": 1},
    "mpnet": {"pad_token_id": 1},
    "modernbert": {"cls_token_id": 2, "sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "pooler_hidden_size": 32},
    "electra": {"embedding_size": 16},
}


def train(script, start, *flags, output="out", rows=16):
    make = MAKERS.get(script, topic_rows)
    data = ["--train_file", write(f"{script}.jsonl", make(rows)), "--test_file", write("test.jsonl", make(4, seed=1))]
    start = ["--model_name_or_path", start] if start else []
    quiet = ["--output_dir", output, "--disable_tqdm", "--bf16", "false"]
    return load_script(script)([*start, *data, *quiet, *map(str, flags)])


def settings_of(folder, stage="finetune"):
    return yaml.safe_load(Path(folder, "recipe.yaml").read_text())[stage]


def stock_probabilities(folder):
    texts = [row["text"] for row in read_lines("test.jsonl")]
    return [row["score"] for row in transformers.pipeline("text-classification", folder)(texts)]


def scored_probabilities(folder):
    return torch.tensor(np.load(f"{folder}/test_logits.npz")["logits"]).softmax(1).amax(1).numpy()


@pytest.mark.parametrize("model_type", FAMILIES)
def test_every_script_trains_every_family(model_type):
    encoder("start", model_type=model_type, **FAMILIES[model_type])
    before = next(values for name, values in load_file("start/model.safetensors").items() if "_embeddings.w" in name)
    for script in ("pretrain_mlm", "ner", "qa", "swag", "finetune"):
        train(script, "start", "--max_steps", 3, "--warmup_steps", 0, output=script)
        after = transformers.AutoModel.from_pretrained(script).get_input_embeddings().weight
        assert after.isfinite().all() and not torch.equal(before, after), script
    np.testing.assert_allclose(stock_probabilities("finetune"), scored_probabilities("finetune"), atol=1e-5)


def test_a_smaller_encoder_gets_a_higher_learning_rate():
    sizes = [(24, 1024), (12, 768), (6, 768), (6, 384), (2, 128)]
    configs = [transformers.BertConfig(num_hidden_layers=layers, hidden_size=width) for layers, width in sizes]
    assert list(map(suitable_learning_rate, configs)) == [2e-5, 3e-5, 6e-5, 1.2e-4, 2e-4]


def test_only_unset_keys_are_suited_to_the_checkpoint_and_a_stored_recipe_stays_as_it_is():
    encoder("bert")
    train("finetune", "bert", "--max_steps", 1)
    suited = {"learning_rate": 2e-4, "head_rate_factor": 10, "max_seq_length": 64, "num_train_epochs": 20}
    assert suited.items() <= settings_of("out").items()

    by_kind = write("kinds.yaml", "classification:\n  finetune.learning_rate: 1e-5")
    train("finetune", "bert", "--max_steps", 1, by_kind, output="by_kind")
    assert settings_of("by_kind")["learning_rate"] == 1e-5

    write("recipes/defaults.yaml", "finetune:\n  learning_rate: 7e-5")
    train("finetune", "bert", "--max_steps", 1, "--max_seq_length", 16, output="own")
    chosen = settings_of("own")
    assert (chosen["learning_rate"], chosen["max_seq_length"]) == (7e-5, 16) and "head_rate_factor" not in chosen

    Path("recipes/defaults.yaml").unlink()
    load_script("finetune")(["own/recipe.yaml", "--output_dir", "again"])
    assert stored("again/run.json")["identity"] == stored("own/run.json")["identity"]


def test_hurry_changes_only_unset_keys_and_freezes_the_word_embeddings():
    encoder("bert")
    train("finetune", "bert", "--hurry", "--max_steps", 3, "--warmup_steps", 0, "--batch_size", 4)
    hurried = {"learning_rate": 4.2e-4, "num_train_epochs": 8, "dropout": 0, "eval_strategy": "no", "batch_size": 4}
    assert hurried.items() <= settings_of("out").items()
    before, after = (transformers.AutoModel.from_pretrained(name) for name in ("bert", "out"))
    assert torch.equal(before.get_input_embeddings().weight, after.get_input_embeddings().weight)
    assert not torch.equal(before.encoder.layer[0].output.dense.weight, after.encoder.layer[0].output.dense.weight)

    train("ner", "bert", "--hurry", "--max_steps", 1, output="tags")
    assert {"learning_rate": 6.3e-4, "batch_size": 8, "valid_tags": True}.items() <= settings_of("tags").items()
    small = train("finetune", None, "--hurry", "--model", "tiny", "--arm", "random", "--max_steps", 1, output="tiny")
    assert "unread_key" in small["warning_codes"]


@pytest.mark.parametrize("arm", ["offshelf", "tapt"])
def test_a_published_arm_does_not_get_a_small_models_settings(arm):
    sentence_encoder("minilm", MEAN, 16, "")
    flags = ["--model", "tiny", "--arm", arm, "--published", "minilm", "--pretrain.max_steps", 2]
    flags += ["--train_file", write("t.jsonl", topic_rows(20)), "--finetune.max_steps", 1]
    if arm == "tapt":
        load_script("pretrain_mlm")(list(map(str, flags)))
    load_script("finetune")([*map(str, flags), "--output_dir", "out"])
    settings = settings_of("out")
    assert settings["optim"] == "adamw_torch_fused" and settings["pool_by_mean"] and "layer_decay" not in settings
    assert load_script("finetune")(["out/recipe.yaml"]) == stored("out/result.json")


def test_a_studys_published_arm_suits_its_checkpoint_and_is_scored_on_the_same_rows(monkeypatch):
    monkeypatch.setattr(
        "selfpretrain.training.runs.worker.Worker.run",
        lambda _, script, *argv, log: load_script(script)(list(map(str, argv))),
    )
    monkeypatch.setattr("selfpretrain.training.runs.worker.Worker.start", lambda _: None)
    encoder("bert")
    tasks = {"topics": {"train_file": write("t.jsonl", topic_rows(100)), "test_size": 0.2}}
    grids, tables = [{"task": ["topics"], "arm": ["random", "offshelf"]}], {"t": {"rows": "task", "columns": "arm"}}
    study = {"model": "tiny", "seeds": 1, "tasks": tasks, "grids": grids, "tables": tables}
    command = ["study", write("mine.yaml", json.dumps(study)), "--published", "bert", "--max_steps", "1"]
    assert main(command) == main([*command, "--arms.offshelf.finetune.learning_rate", "2e-5"]) == 0
    runs = [stored(file)["identity"] for file in Path("runs/finetune").glob("*/run.json")]
    assert sorted(run["finetune.learning_rate"] for run in runs) == [2e-5, 2e-4, 5e-3]
    assert len({run["data.test"] for run in runs}) == 1


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "xlm-roberta", "electra"])
def test_the_added_layer_puts_the_mean_at_the_first_token(model_type):
    auto, settings = "AutoModelForSequenceClassification", FAMILIES.get(model_type, {})
    model = encoder("start", auto, model_type, initializer_range=0.3, **settings).eval()
    ids = torch.tensor([[2, 9, 25, 30, 3], [2, 22, 3, 0, 0]])
    inputs = {"input_ids": ids, "attention_mask": ids != 0}
    sums = (model.base_model(**inputs).last_hidden_state * (ids != 0)[..., None]).sum(1)
    set_pooling(model, by_mean=True)
    model.save_pretrained("pooled")
    first = transformers.AutoModel.from_pretrained("pooled")(**inputs).last_hidden_state[:, 0]
    torch.testing.assert_close(first, F.layer_norm(sums, [32]), atol=0.03, rtol=0)


def test_a_sentence_encoders_pooling_and_prompt_outlive_pretraining_resuming_and_saving():
    sentence_encoder("e5", MEAN, 16, "query: ")
    train("pretrain_mlm", "e5", "--max_steps", 2, output="adapted")
    flags = ["--max_steps", 4, "--batch_size", 4]
    train("finetune", "adapted", *flags)
    assert transformers.AutoTokenizer.from_pretrained("out").tokenize("Iron") == ["query", ":", "iron"]
    assert stored("out/config.json")["num_hidden_layers"] == 2
    np.testing.assert_allclose(stock_probabilities("out"), scored_probabilities("out"), atol=1e-5)
    np.testing.assert_allclose(
        selfpretrain.predict("out", "test.jsonl")["probability"], stock_probabilities("out"), atol=1e-3
    )

    with (
        at_step(2, ask_to_stop),
        pytest.raises(RunError),
    ):
        train("finetune", "adapted", *flags, output="broken")
    train("finetune", "adapted", *flags, output="broken")
    assert transformers.AutoTokenizer.from_pretrained("broken").tokenize("Iron") == ["query", ":", "iron"]

    load_script("finetune")(["out/recipe.yaml", "--model_name_or_path", "out", "--output_dir", "on"])
    train("ner", "out", "--max_steps", 1, output="tagger")
    assert [stored(f"{name}/config.json")["num_hidden_layers"] for name in ("on", "tagger")] == [2, 1]
    prompted = [transformers.AutoTokenizer.from_pretrained(name).tokenize("Iron") for name in ("on", "tagger")]
    assert prompted == [["query", ":", "iron"], ["iron"]]


def test_a_new_mlm_head_learns_alone_at_first():
    start = encoder("headless").state_dict()
    write("headless/config.json", json.dumps(stored("headless/config.json") | {"architectures": ["BertForMaskedLM"]}))
    seen = {}

    def look(trainer):
        encoder_now = trainer.model.base_model.state_dict()
        seen["moved"] = [name for name, values in encoder_now.items() if not torch.equal(values, start[name])]
        seen["bias"] = float(trainer.model.get_output_embeddings().bias.detach().abs().max())

    flags = ["--max_steps", 9, "--warmup_steps", 0]
    with at_step(5, look):
        train("pretrain_mlm", "headless", *flags)
    assert seen["moved"] == [] and seen["bias"] > 1e-3
    name = "encoder.layer.0.output.dense.weight"
    assert not torch.equal(load_file("out/model.safetensors")[f"bert.{name}"], start[name])

    with (
        at_step(2, ask_to_stop),
        pytest.raises(RunError),
    ):
        train("pretrain_mlm", "headless", *flags, output="broken")
    train("pretrain_mlm", "headless", *flags, output="broken")
    assert largest_gap("out", "broken") == 0

    train("pretrain_mlm", "out", "--max_steps", 1, output="further")
    assert "head_warmup_steps" not in settings_of("further", "pretrain")


@pytest.mark.parametrize("script", ["finetune", "pretrain_mlm"])
def test_a_decoder_is_refused_before_the_first_step(script):
    encoder("gpt", model_type="gpt2")
    with at_step(1, lambda _: pytest.fail("it trained")), pytest.raises(selfpretrain.InputError, match="is a decoder"):
        train(script, "gpt")


def test_embed_the_frozen_member_and_an_export_make_vectors_as_the_model_declares():
    model = sentence_encoder("st", MEAN, 6, "")
    transformers.BertTokenizer.from_pretrained("st", do_lower_case=False).save_pretrained("st")
    modules, dense = stored("st/modules.json"), torch.nn.Linear(32, 12)
    modules.insert(2, {"type": "sentence_transformers.models.Dense", "path": "2_Dense"})
    write("st/modules.json", json.dumps(modules))
    write("st/2_Dense/config.json", json.dumps({"activation_function": "torch.nn.modules.activation.Tanh"}))
    save_file({f"linear.{name}": values for name, values in dense.state_dict().items()}, "st/2_Dense/model.safetensors")
    write("st/sentence_bert_config.json", json.dumps({"max_seq_length": 6, "do_lower_case": True}))
    write("st/config_sentence_transformers.json", json.dumps({"truncate_dim": 8}))
    write("st/README.md", 'Each input text should start with "query: " or "passage: ".')

    texts = ["Iron Plum near the old nile"]
    inputs = transformers.AutoTokenizer.from_pretrained("st")(["query: iron plum"], return_tensors="pt")
    wanted = F.normalize(dense(model(**inputs).last_hidden_state.mean(1)).tanh()[:, :8]).detach().numpy()
    np.testing.assert_allclose(selfpretrain.load("st").embed(texts), wanted, atol=1e-5)

    vectors, folder = frozen.vectors_of("st", 64, Placement()), Path("member")
    save_encoder("st", vectors.tokenizer, folder)
    Frozen(vectors, False, np.zeros(8), np.eye(8), np.zeros(8)).save(folder)
    np.testing.assert_allclose(
        Frozen.load(folder, *CheckpointBackend(folder, Placement()).encoder()).logits([{"text": texts}]),
        wanted,
        atol=1e-5,
    )

    assert main(["export", "st", "--output_dir", "d"]) == 0
    run = OnnxRun(Path("d/model.onnx"), 1)
    np.testing.assert_allclose(run({name: values.numpy() for name, values in inputs.items()}), wanted, atol=1e-4)


def test_without_a_network_a_file_is_absent_only_if_the_cache_says_so(hub, monkeypatch):
    sentence_encoder("st", MEAN, 6, "")
    publish(hub, "st", "them/offline")
    assert model_file("them/offline", "config.json") and model_file("them/offline", "absent.json") is None
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert model_file("them/offline", "config.json") and model_file("them/offline", "absent.json") is None
    with pytest.raises(selfpretrain.InputError, match="cannot be reached.*modules.json"):
        model_file("them/offline", "modules.json")


def test_a_pushed_card_names_the_base_model_and_its_licence(hub):
    encoder("base")
    write("base/README.md", "---\nlicense: mit\n---\n")
    publish(hub, "base", "them/base")
    train("pretrain_mlm", "them/base", "--max_steps", 1, output="adapted")
    train("finetune", "adapted", "--max_steps", 1)
    assert main(["push", "out", "--hub_model_id", "user/ours"]) == 0
    data = ModelCard(hub.repos["user/ours"]["README.md"].decode()).data
    assert (data.base_model, data.license) == ("them/base", "mit")
