"""Both pretraining scripts train any encoder from its config, with a vocabulary made from the text."""

import pytest
import transformers
from safetensors.torch import load_file
from samples import run, stored, topic_rows, write

from selfpretrain.errors import InputError

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("script", ["pretrain_mlm", "pretrain_electra"])
@pytest.mark.parametrize("model_type", ["bert", "modernbert", "deberta-v2"])
def test_an_architecture_is_pretrained_and_then_finetuned(script, model_type, caplog):
    transformers.AutoConfig.for_model(model_type).save_pretrained("config")
    sizes = "hidden_size=32,intermediate_size=64,num_hidden_layers=2,num_attention_heads=4"
    flags = ["--train_file", write("t.jsonl", topic_rows(300)), "--logging_steps", 20]
    recipe = write("r.yaml", f"encoder: {{config_name: config, config_overrides: '{sizes}'}}")
    pretrained = run(script, recipe, *flags, "--max_steps", 60, "--output_dir", "pretrained")
    losses = [entry["loss"] for entry in pretrained["history"] if "loss" in entry]
    assert losses[-1] < losses[0]
    assert ("wired_heads is off" in caplog.text) == (model_type != "bert")

    encoder = transformers.AutoModel.from_pretrained("pretrained")
    assert (encoder.config.model_type, encoder.config.num_hidden_layers) == (model_type, 2)
    assert encoder.config.vocab_size == len(transformers.AutoTokenizer.from_pretrained("pretrained")) <= 300
    embeddings = encoder.get_input_embeddings().weight
    assert any(embeddings.equal(weight) for weight in load_file("pretrained/model.safetensors").values())

    tuning = [
        "--model_name_or_path",
        "pretrained",
        "--num_train_epochs",
        8,
        "--batch_size",
        16,
        "--learning_rate",
        3e-3,
    ]
    assert run("finetune", *flags, *tuning)["metrics"]["validation"]["accuracy"] > 0.9


def test_a_model_type_gets_the_recipes_sizes_and_finetuning_finds_its_run():
    flags = ["--train_file", write("t.jsonl", topic_rows(100)), "--config_name", "distilbert"]
    run("pretrain_mlm", *flags, "--link", "pretrained")
    run("finetune", *flags, "--max_steps", 1, "--output_dir", "tuned")
    config = stored("tuned/config.json")
    assert (config["model_type"], config["dim"], config["n_layers"]) == ("distilbert", 32, 2)
    with pytest.raises(InputError, match="no masked language model of the type gpt2"):
        run("pretrain_mlm", *flags, "--config_name", "gpt2")
