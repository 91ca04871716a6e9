import look_alikes
import pytest
from safetensors.numpy import load_file
from samples import topic_rows, write
from scipy.special import expit

from selfpretrain.cli.main import main


def test_a_new_head_for_several_labels_starts_at_their_shares(monkeypatch):
    monkeypatch.setattr("selfpretrain.training.finetuning.FinetuningTrainer.can_calibrate", False)
    look_alikes.encoder("theirs")
    rows = [row | {"label": ["common", "rare"][: 1 + (place % 10 == 0)]} for place, row in enumerate(topic_rows(200))]
    flags = ["--model_name_or_path", "theirs", "--prior_bias", "--max_steps", "1", "--learning_rate", "0"]
    assert main(["finetune", "--train_file", write("a.jsonl", rows), *flags, "--output_dir", "out"]) == 0
    assert expit(load_file("out/model.safetensors")["classifier.bias"]) == pytest.approx([1, 0.1], abs=0.03)
