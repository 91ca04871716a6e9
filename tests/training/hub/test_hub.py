"""Pushing, resuming and downloading, with the real Hub client against a fake Hub."""

import io
import shutil
import signal
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pandas as pd
import pytest
import torch
from fake_hub import is_large
from huggingface_hub import ModelCard
from safetensors.torch import load_file
from samples import LEARN, at_step, largest_gap, run, send, topic_rows, write
from transformers import AutoModel, AutoModelForMaskedLM

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.errors import InputError, RunError
from selfpretrain.training.callbacks import CheckpointCallback

pytestmark = pytest.mark.slow

SECRET = "the canary sings only at midnight"
DATA = ["--train_file", "t.jsonl", "--batch_size", 8, "--max_steps", 15, "--save_steps", 4]
PUSH = ["--push_to_hub", "--hub_model_id", "user/model", "--hub_token", "hf_given_as_a_flag", "--output_dir", "out"]


@pytest.fixture(autouse=True)
def topics(isolated):
    write(
        "t.jsonl",
        [row | {"text": f"{row['text']} {SECRET}", "id": f"customer-{n}"} for n, row in enumerate(topic_rows(44))],
    )


@pytest.mark.parametrize(("script", "flags"), [("pretrain_electra", []), ("finetune", ["--arm", "random"])])
def test_a_pushed_run_resumes_from_the_hub_and_leaks_nothing(hub, script, flags, caplog, capsys):
    caplog.set_level("INFO", "selfpretrain")
    run(script, *DATA, *flags, "--output_dir", "whole")
    with at_step(12, send(signal.SIGTERM)), pytest.raises(RunError, match="saved at step 12"):
        run(script, *DATA, *flags, *PUSH)
    shutil.rmtree("out")
    result = run(script, *DATA, *flags, *PUSH)
    assert "Resuming from out/checkpoint-12" in caplog.text and largest_gap("whole", "out") == 0

    model = {"config.json", "model.safetensors"}
    generator = {f"generator/{name}" for name in model if script == "pretrain_electra"}
    extras = {"tokenizer.json", "tokenizer_config.json", "README.md", "recipe.yaml", "run.json", "result.json"}
    extras.add("uploaded.json")
    assert set(hub.repos["user/model"]) == model | generator | extras and not hub.public
    everything = (
        b"".join(content for _, content in hub.uploaded) + (caplog.text + "".join(capsys.readouterr())).encode()
    )
    assert not any(word.encode() in everything for word in (SECRET, "customer-", "hf_given_as_a_flag", "hf_not_a_real"))
    assert str(Path.cwd()).encode() not in b"".join(content for _, content in hub.uploaded)
    card = hub.repos["user/model"]["README.md"].decode()
    assert all(
        f"| validation | {name} | {value:.4f} |" in card for name, value in result["metrics"]["validation"].items()
    )

    shutil.rmtree("out")
    assert run(script, *DATA, *flags, *PUSH) == result and largest_gap("whole", "out") == 0


def test_finetune_and_predict_from_hub_ids(hub):
    run("pretrain_electra", *DATA, *PUSH)
    torch.testing.assert_close(
        AutoModel.from_pretrained("user/model").state_dict(), AutoModel.from_pretrained("out").state_dict()
    )
    assert AutoModelForMaskedLM.from_pretrained("user/model", subfolder="generator").config.num_hidden_layers == 1
    shutil.rmtree("out")
    start = ["--train_file", write("more.jsonl", topic_rows(300)), "--model_name_or_path", "user/model"]
    run("finetune", *start, *LEARN, *PUSH, "--hub_model_id", "user/topics", "--hub_private_repo", "false")
    assert hub.public == {"user/topics"}
    assert selfpretrain.predict("user/topics", ["we saw iron zinc"])["prediction"][0] == "metal"


@pytest.mark.parametrize(("status", "error"), [(401, InputError), (403, InputError), (429, RunError), (500, RunError)])
def test_a_fault_at_the_start_stops_before_step_1_and_at_the_end_keeps_the_model(hub, status, error):
    hub.fault = lambda path, body: status if "/commit/" in path else None
    with at_step(1, lambda _: pytest.fail("it trained")), pytest.raises(error, match=str(status)):
        run("pretrain_mlm", *DATA, *PUSH)
    hub.fault = lambda path, body: status if "/commit/" in path and b"safetensors" in body else None
    with pytest.raises(RunError, match="selfpretrain push out"):
        run("pretrain_mlm", *DATA, *PUSH)
    hub.fault = lambda path, body: None
    assert main(["push", "out"]) == 0
    assert hub.repos["user/model"]["model.safetensors"] == Path("out/model.safetensors").read_bytes()


@pytest.mark.parametrize("status", [429, 503])
def test_temporary_failures_are_retried(hub, status):
    commits = []
    hub.fault = lambda path, body: status if "/commit/" in path and (commits.append(1) or len(commits) % 2) else None
    run("pretrain_mlm", *DATA, *PUSH)
    assert "result.json" in hub.repos["user/model"] and any(name.startswith("checkpoint") for name, _ in hub.uploaded)


def test_a_rate_limit_is_waited_out_for_as_long_as_the_hub_asks(hub, monkeypatch):
    waits, limits = [], [{"RateLimit": '"api";r=0;t=211'}, {"Retry_After": 70}]
    monkeypatch.setattr("selfpretrain.training.hub.retries.time", SimpleNamespace(sleep=waits.append))
    hub.fault = lambda path, body: ({}, 429, limits.pop(0)) if "/commit/" in path and limits else None
    run("pretrain_mlm", *DATA, *PUSH)
    assert waits == [212, 70] and "result.json" in hub.repos["user/model"]


@pytest.mark.parametrize(
    ("place", "answer", "message"),
    [
        ("objects/batch", ({"error": "Private storage limit reached"}, 403, {}), "403.*Private storage limit reached"),
        ("/lfs/", ({"error": "No room"}, 403, {}), "403.*No room"),
        (
            "objects/batch",
            ({"objects": [{"oid": "0", "size": 1, "error": {"code": 1, "message": "Huge"}}]}, 200, {}),
            "Huge",
        ),
        ("validate-yaml", ({"errors": [{"message": "license is unknown"}]}, 400, {}), "README.md.*license is unknown"),
        ("validate-yaml", (b"<html>Bad gateway</html>", 502, {}), "not answering"),
    ],
)
def test_a_failed_push_gives_the_hubs_own_reason(hub, place, answer, message):
    def fault(path, body):
        return answer if (path.startswith(place) or path.endswith(place)) else None

    hub.fault = fault
    with pytest.raises(RunError, match=f"(?s){message}.*selfpretrain push out"):
        run("pretrain_mlm", *DATA, *PUSH, "--max_steps", 1, "--hub_strategy", "end")
    tries = [path for path in hub.requests if fault(path, b"")]
    assert len(tries) == (3 if answer[1] == 502 else 1)


@pytest.mark.parametrize(
    ("strategy", "uploads", "kept"), [("checkpoint", 1, 0), ("every_save", 4, 0), ("all_checkpoints", 4, 4)]
)
def test_replaced_checkpoints_give_their_storage_back(hub, strategy, uploads, kept):
    with mock.patch.object(CheckpointCallback, "on_step_begin", lambda self, *_, **__: self.run.uploads.wait()):
        run("pretrain_mlm", *DATA, *PUSH, "--hub_strategy", strategy)
    files = hub.repos["user/model"]
    assert sum(name.endswith("optimizer.pt") for name, _ in hub.uploaded) == uploads
    assert sum(name.endswith("optimizer.pt") for name in files) == kept
    assert set(hub.storage.values()) == {content for name, content in files.items() if is_large(name)}


def test_weights_that_another_branch_holds_are_not_deleted(hub):
    with at_step(2, send(signal.SIGTERM)), pytest.raises(RunError, match="saved at step 2"):
        run("pretrain_mlm", *DATA, *PUSH)
    hub.repos["user/model@early"] = dict(hub.repos["user/model"])
    run("pretrain_mlm", *DATA, *PUSH)
    assert "checkpoint-2/model.safetensors" not in hub.repos["user/model"]
    assert hub.repos["user/model@early"]["checkpoint-2/model.safetensors"] in hub.storage.values()


def test_a_slow_upload_does_not_hold_training_up(hub):
    trained, in_time = threading.Event(), []
    hub.fault = lambda path, body: in_time.append(trained.wait(30)) if b"checkpoint-4/" in body else None
    with at_step(15, lambda _: trained.set()):
        run("pretrain_mlm", *DATA, *PUSH, "--save_total_limit", 1)
    assert in_time and all(in_time) and "checkpoint-4/optimizer.pt" in dict(hub.uploaded)


def test_a_public_or_occupied_repository_is_refused(hub):
    hub.repos["user/model"], hub.public = {"model.safetensors": b"theirs"}, {"user/model"}
    with pytest.raises(InputError, match="is public"):
        run("pretrain_mlm", *DATA, *PUSH)
    with pytest.raises(InputError, match="holds another model"):
        run("pretrain_mlm", *DATA, *PUSH, "--hub_private_repo", "false")
    assert not hub.uploaded


def test_nothing_is_pushed_after_a_nan(hub):
    with (
        at_step(3, lambda trainer: next(trainer.model.parameters()).data.fill_(float("nan"))),
        pytest.raises(RunError, match="NaN"),
    ):
        run("pretrain_mlm", *DATA, *PUSH)
    assert set(hub.repos["user/model"]) == {"run.json", "recipe.yaml", "uploaded.json"}


def test_a_released_model_in_the_old_format_with_no_tokenizer(hub, capsys):
    run("pretrain_electra", *DATA, "--output_dir", "old")
    buffer, name = io.BytesIO(), "kundank/dspt-electra-small-qqp"
    torch.save(load_file("old/model.safetensors"), buffer)
    hub.repos[name] = {"config.json": Path("old/config.json").read_bytes(), "pytorch_model.bin": buffer.getvalue()}
    capsys.readouterr()
    assert main(["models"]) == 0 and len(listed := capsys.readouterr().out.split()) == 28 and name in listed
    assert main(["models", "qqp", "--model", "electra-small"]) == 0
    assert Path(capsys.readouterr().out.split()[1], "pytorch_model.bin").read_bytes() == buffer.getvalue()

    flags = "qqp --model electra-small --arm released --text_column_names text --validation_size 4".split()
    result = run("finetune", *flags, *DATA, "--tokenizer_name", "old", "--learning_rate", 0, "--output_dir", "out")
    assert result["start"] == name
    torch.testing.assert_close(
        AutoModel.from_pretrained("out").state_dict(), AutoModel.from_pretrained("old").state_dict()
    )
    write("own.yaml", "model: electra-small\ntask: qqp\nencoder:\n  tokenizer_name: old\n")
    assert run("finetune", "own.yaml", *flags[1:], *DATA, "--max_steps", 1)["start"] == name


def test_a_hub_data_set_is_prepared_once_and_keeps_its_class_names(hub):
    import datasets

    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["river", "metal", "fruit"])
    )
    hub.repos["user/topics"] = {}
    for split, count in (("train", 300), ("test", 40)):
        buffer = io.BytesIO()
        datasets.Dataset.from_pandas(pd.DataFrame(topic_rows(count, count))).cast(features).to_parquet(buffer)
        hub.repos["user/topics"][f"{split}.parquet"] = buffer.getvalue()
    assert main(["prepare", "--dataset_name", "user/topics", "--vocab_size", "300", "--stratify", "null"]) == 0
    prepared = sorted(Path("cache").glob("[cv]o*/*"))
    run("pretrain_mlm", "--dataset_name", "user/topics")
    assert prepared == sorted(Path("cache").glob("[cv]o*/*"))
    result = run("finetune", "--dataset_name", "user/topics", *LEARN, "--output_dir", "out")
    assert (
        result["metrics"]["test"]["accuracy"] > 0.9 and AutoModel.from_pretrained("out").config.id2label[0] == "river"
    )
    card = ModelCard.load("out/README.md").data
    measured = {(score.dataset_type, score.metric_type): score.metric_value for score in card.eval_results}
    assert measured["user/topics", "accuracy"] == pytest.approx(result["metrics"]["test"]["accuracy"], abs=1e-5)
    assert card.datasets == ["user/topics"]
