"""The safety of pushing: which files leave the machine, which come back, and which an upload may replace."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from fake_hub import sha256
from huggingface_hub import ModelCard
from samples import SMALL, at_step, data_flags, largest_gap, read_lines, run, send, tagged_rows, topic_rows, write
from seqeval.metrics import f1_score

import selfpretrain
from selfpretrain.cli.main import main
from selfpretrain.config.flags import split_words
from selfpretrain.errors import InputError, RunError
from selfpretrain_runtime.system import Weighting

pytestmark = pytest.mark.slow

DATA = ["--train_file", "t.jsonl", "--batch_size", 8, "--max_steps", 6, "--output_dir", "out"]
PUSH = ["--push_to_hub", "--hub_model_id", "user/model"]
PUBLIC = ["--hub_private_repo", "false"]


@pytest.fixture(autouse=True)
def topics(isolated):
    write("t.jsonl", topic_rows(44))


@pytest.fixture
def umask():
    before = os.umask(0o027)
    yield
    os.umask(before)


def stop_at(step, script="pretrain_mlm", *flags):
    with at_step(step, send(signal.SIGTERM)), pytest.raises(RunError, match=f"saved at step {step}"):
        run(script, *DATA, *flags)


def checkpoints_in(files):
    return {name.partition("/")[0] for name in files if name.endswith("/complete.json")}


def leaks(hub):
    """Return the uploaded files that hold a local path. Every folder of these tests has `acme` in its name."""
    return {name for name, content in hub.uploaded if b"acme" in content or str(Path.cwd()).encode() in content}


def weights_modes(folder):
    return {str(file): file.stat().st_mode & 0o777 for file in Path(folder).rglob("*.safetensors")}


@pytest.mark.parametrize(("script", "part"), [("pretrain_electra", "generator"), ("multitask", "tasks/topic")])
def test_weights_follow_the_umask(script, part, umask):
    run(script, *data_flags(script, 30), "--max_steps", 2, "--output_dir", "out")
    modes = weights_modes("out")
    assert {str(Path(name).parent) for name in modes} >= {"out", f"out/{part}", "out/checkpoint-2"}
    assert set(modes.values()) == {0o640}


def test_a_run_uploads_no_path_and_still_resumes_and_predicts(hub, caplog):
    caplog.set_level("INFO", "selfpretrain")
    rows = [row | {"label": f"/topic/{row['label']}"} for row in topic_rows(60)]
    write("acme data/2026/t.jsonl", rows)
    write("acme data/new/a.jsonl", [{"text": row["text"]} for row in rows[:5]])
    recipe = write(Path("acme recipes/my own.yaml").absolute(), "finetune:\n  mixing: alternating\n")
    run("pretrain_mlm", *DATA, "--output_dir", "acme/encoder")
    config = json.loads(Path("acme/encoder/tokenizer_config.json").read_text())
    write("acme/encoder/tokenizer_config.json", json.dumps(config | {"special_tokens_map_file": "/acme/map.json"}))
    flags = [recipe, "--train_file", "acme data/2026/t.jsonl", "--test_file", "acme data/n*/a.jsonl", "--batch_size", 8]
    flags += ["--model_name_or_path", "acme/encoder", "--num_train_epochs", 2, "--output_dir"]

    whole = run("finetune", *flags, "whole")
    assert sum("acme" in warning for warning in whole["warnings"]) == 2
    with at_step(9, send(signal.SIGTERM)), pytest.raises(RunError, match="saved at step 9"):
        run("finetune", *flags, "acme-runs/out", *PUSH)
    shutil.rmtree("acme-runs")
    run("finetune", *flags, "acme-runs/elsewhere", *PUSH)
    assert "Resuming from acme-runs/elsewhere/checkpoint-9" in caplog.text
    assert largest_gap("whole", "acme-runs/elsewhere") == 0

    assert not leaks(hub)
    uploaded = yaml.safe_load(hub.repos["user/model"]["recipe.yaml"])
    assert uploaded["data"]["train_file"] == ["(local)/t.jsonl"] and "output_dir" not in uploaded["finetune"]
    assert selfpretrain.load("user/model").classes == ["/topic/fruit", "/topic/metal", "/topic/river"]


def f1_of_card_code(card, block, rows):
    """Run one of the card's blocks of code on `rows`, and return its F1."""
    code = re.findall(r"```python\n(.*?)```", card, re.S)[block]
    names = {"words": [row["tokens"] for row in rows]}
    exec(re.sub(r"^rows = .*$", "rows = words", code, flags=re.M), names)
    return f1_score([row["tags"] for row in rows], names["answers"]["prediction"].tolist())


def test_a_fit_is_shared_safely_under_its_own_name(hub, in_this_process, umask, monkeypatch, capsys):
    def every_member(families, labels):
        return [Weighting(name, 1 / len(families), 1, [0] * 7) for family in families for name in family]

    monkeypatch.setattr("selfpretrain.automl.validation.fit_ensemble", every_member)
    monkeypatch.setattr("selfpretrain.automl.ensemble.Ensemble.is_clearly_worse", lambda *_: False)
    settings = split_words(SMALL)[1] | {"learning_rates": 3e-3, "num_train_epochs": 1, "batch_size": 16}
    settings |= {"extra_seeds": 0, "student_rows": 0, "reader_steps": 4}
    train, test = write("acme/t.jsonl", tagged_rows(60)), write("acme/test.jsonl", tagged_rows(30, seed=1))
    summary = selfpretrain.fit(train, test_file=test, output_dir="acme/fits/tickets", **settings)
    modes = weights_modes("acme/fits/tickets")
    assert set(modes.values()) == {0o640} and "acme/fits/tickets/best/reader/reader.safetensors" in modes
    for name in ("held_out.npy", "model/held_out.npy"):
        write(f"acme/fits/tickets/{name}", "hashes")
    shutil.move("acme/fits/tickets", "tickets")

    assert main(["push", "tickets", *PUBLIC]) == 2 and not hub.requests
    assert "crf, reader." in capsys.readouterr().err
    assert main(["push", "tickets", *PUBLIC, "--publish_ngrams"]) == 0
    assert main(["push", "tickets/model", *PUBLIC]) == main(["push", "tickets/pretrain"]) == 0
    assert set(hub.repos) == {"user/tickets", "user/tickets-model", "user/tickets-pretrain"}
    assert hub.public == {"user/tickets", "user/tickets-model"}
    assert not leaks(hub) and not any(name.endswith((".npy", ".npz", "seen.safetensors")) for name, _ in hub.uploaded)

    card = hub.repos["user/tickets"]["README.md"].decode()
    ensemble, network = (f1_of_card_code(card, block, read_lines(test)) for block in (1, 0))
    assert f"| test | f1 | {network:.4f} |" in card and f"test f1 of {ensemble:.4f}," in card
    assert ensemble == pytest.approx(summary["best"]["score"]) and abs(ensemble - network) > 0.01
    assert run("ner", "--train_file", train, "--pretrained", "user/tickets-pretrain", "--max_steps", 1)["steps"] == 1


def test_a_card_gives_the_hub_no_local_name_as_a_data_sets_id(hub):
    write("my tickets (2026).jsonl", topic_rows(44))
    run("finetune", *DATA, "--arm", "random", "--train_file", "my tickets (2026).jsonl")
    assert ModelCard.load("out/README.md").data.eval_results is None

    # As the first releases wrote it
    score = {"task": {"type": "text-classification"}, "metrics": [{"type": "accuracy", "value": 0.5}]}
    index = [{"name": "tiny", "results": [score | {"dataset": {"name": "my tickets", "type": "my tickets"}}]}]
    metadata = yaml.safe_dump({"license": "mit", "model-index": index})
    write("out/README.md", f"---\n{metadata}---\n\nMy words. It loads with stock `transformers`.\n")
    assert main(["push", "out"]) == 0
    card = ModelCard(hub.repos["user/out"]["README.md"].decode())
    assert card.data.license == "mit" and "my tickets" not in card.data.to_yaml()
    assert "My words." in card.text and "source = 'user/out'" in card.text


def test_a_checkpoint_replaces_the_older_one_whole_or_not_at_all(hub, capsys):
    stop_at(2, "pretrain_mlm", *PUSH)
    files = hub.repos["user/model"]
    before = dict(files)
    hub.fault = lambda path, body: 500 if "/commit/" in path and b"checkpoint-4/" in body else None
    stop_at(4, "pretrain_mlm", *PUSH)
    assert files == before

    hub.fault, hub.ignored = lambda path, body: None, {"checkpoint-4/optimizer.pt"}
    assert main(["push", "out"]) == 2 and "excludes checkpoint-4/optimizer.pt" in capsys.readouterr().err
    assert files == before and before["checkpoint-2/optimizer.pt"] in hub.storage.values()

    seen = set()  # what the repository holds at each request
    hub.fault, hub.ignored = lambda path, body: seen.add(tuple(checkpoints_in(files))), set()
    assert main(["push", "out"]) == 0
    assert seen == {("checkpoint-2",), ("checkpoint-4",)} and "checkpoint-4/optimizer.pt" in files


def test_a_folder_that_is_behind_does_not_delete_the_newer_checkpoint(hub):
    stop_at(2, "pretrain_mlm", *PUSH)
    shutil.copytree("out", "behind")
    stop_at(4, "pretrain_mlm", *PUSH)
    assert main(["push", "behind"]) == 0
    assert checkpoints_in(hub.repos["user/model"]) == {"checkpoint-2", "checkpoint-4"}


@pytest.mark.parametrize("has_manifest", [True, False], ids=["with uploaded.json", "from a release without it"])
def test_files_that_somebody_added_or_edited_are_kept(hub, has_manifest):
    stop_at(2, "pretrain_mlm", *PUSH)
    files = hub.repos["user/model"]
    if not has_manifest:
        files.pop("uploaded.json", None)
    by_hand = {"README.md": b"My card", "checkpoint-2/mine.bin": b"mine", "checkpoint-2/scheduler.pt": b"edited"}
    by_hand |= {"checkpoint-1/model.safetensors": b"by hand", "checkpoint-notes.txt": b"notes"}
    files |= by_hand
    hub.storage |= {sha256(content): content for content in by_hand.values()}
    hub.storage_names |= {sha256(content): name for name, content in by_hand.items()}

    run("pretrain_mlm", *DATA, *PUSH)
    assert by_hand.items() <= files.items() and set(by_hand.values()) <= set(hub.storage.values())
    assert "model.safetensors" in files and "checkpoint-2/optimizer.pt" not in files


def test_files_that_an_early_release_uploaded_with_their_paths_are_replaced(hub):
    run("pretrain_mlm", *DATA, "--max_steps", 1)
    run("finetune", *DATA, "--max_steps", 1, "--model_name_or_path", Path("out").absolute(), "--output_dir", "tuned")
    names = ("run.json", "recipe.yaml", "result.json", "config.json", "model.safetensors", "README.md")
    files = hub.repos["user/tuned"] = {name: Path("tuned", name).read_bytes() for name in names}
    local_path = str(Path.cwd()).encode()
    assert local_path in files["result.json"]
    assert main(["push", "tuned"]) == 0
    assert local_path not in b"".join(files.values()) and b"source = 'user/tuned'" in files["README.md"]


def test_a_card_is_replaced_only_while_it_is_as_we_left_it(hub, capsys):
    run("pretrain_mlm", *DATA, *PUSH, "--hub_strategy", "end")
    files = hub.repos["user/model"]
    write("out/README.md", "---\nlicense: mit\n---\nEdited here")
    assert main(["push", "out"]) == 0 and files["README.md"].endswith(b"Edited here")

    def edit_during_the_upload(path, body):
        if "/commit/" in path and b"README.md" in body:
            files["README.md"] = b"Edited there"

    hub.fault = edit_during_the_upload
    write("out/README.md", "---\nlicense: mit\n---\nEdited here again")
    assert main(["push", "out"]) == 0 and files["README.md"] == b"Edited there"

    hub.repos["user/theirs"] = {"recipe.yaml": b"another project's"}
    assert main(["push", "out", "--hub_model_id", "user/theirs"]) == 2
    assert "recipe.yaml in user/theirs" in capsys.readouterr().err
    assert hub.repos["user/theirs"] == {"recipe.yaml": b"another project's"}


class TouchesAFile:
    def __reduce__(self):
        return Path.touch, (Path("ran").absolute(),)


def put_code_in(checkpoint, name):
    torch.save(TouchesAFile(), checkpoint / name)
    seal = json.loads((checkpoint / "complete.json").read_text())
    seal["sizes"][name] = (checkpoint / name).stat().st_size
    write(checkpoint / "complete.json", json.dumps(seal))


def test_a_checkpoint_from_the_hub_runs_no_code_and_brings_no_other_files(hub):
    stop_at(2)
    put_code_in(Path("out/checkpoint-2"), "optimizer.pt")
    assert main(["push", "out", "--hub_model_id", "user/model"]) == 0
    hub.repos["user/model"]["checkpoint-2/zero_to_fp32.py"] = b"raise SystemExit"
    shutil.rmtree("out")
    with pytest.raises(InputError, match="out/checkpoint-2.*could run code"):
        run("pretrain_mlm", *DATA, *PUSH)
    assert not Path("ran").exists() and not Path("out/checkpoint-2/zero_to_fp32.py").exists()


def test_a_deepspeed_checkpoint_runs_no_code():
    flags = [*DATA, "--optim", "adamw_torch"]
    stop_at(2, "pretrain_mlm", *flags)
    checkpoint = Path("out/checkpoint-2")
    seal = json.loads((checkpoint / "complete.json").read_text())
    write(checkpoint / "complete.json", json.dumps(seal | {"engine": "DeepSpeed ZeRO-1 on 1"}))
    write(checkpoint / "latest", "global_step2")
    (checkpoint / "global_step2").mkdir()
    put_code_in(checkpoint, "global_step2/mp_rank_00_model_states.pt")

    argv = [*SMALL, *map(str, flags), "--deepspeed", "zero1"]
    write("jobs.json", json.dumps({"job": {"script": "pretrain_mlm", "argv": argv}}))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    alone = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    launched = Path(__file__).parents[2] / "launched.py"
    subprocess.run([sys.executable, launched, "jobs.json"], env=os.environ | alone, check=False, timeout=200)
    assert not Path("ran").exists()
    assert "could run code" in json.loads(Path("rank0.json").read_text())["job"]["error"]


def test_a_path_in_deepspeeds_config_is_kept_off_the_hub():
    config = write("ds.json", json.dumps({"tensorboard": {"output_path": "/acme/logs"}}))
    with pytest.raises(InputError, match="output_path to the Hub"):
        run("pretrain_mlm", *DATA, *PUSH, "--optim", "adamw_torch", "--deepspeed", config)
