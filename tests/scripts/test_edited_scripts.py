"""Copy the scripts, edit one as docs/changing.md says, and run it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import LEARN, SMALL, at_step, data_flags, largest_gap, read_lines, run, topic_rows, write
from transformers import AutoTokenizer, ElectraForSequenceClassification

from selfpretrain.cli.main import main
from selfpretrain.config.layers import SHIPPED
from selfpretrain.config.script_code import RELEASED, script_digest
from selfpretrain.errors import InputError

pytestmark = pytest.mark.slow

DIFFS = dict(re.findall(r"```diff\n--- (\S+)\n(.*?)```", (SHIPPED / "docs/changing.md").read_text(), re.S))
DATA = ["--train_file", "t.jsonl"]


@pytest.fixture(autouse=True)
def copied(isolated):
    write("t.jsonl", topic_rows(200))
    assert main(["copy", "."]) == 0


def replace(script, old, new):
    code = Path(script).read_text()
    assert code.count(old) == 1, old
    Path(script).write_text(code.replace(old, new))


def apply_documented_edit(script):
    for hunk in DIFFS[script].split("@@\n"):
        before, after = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] != sign) for sign in "+-")
        replace(script, before, after)


def runs(stage):
    return len(list(Path("runs", stage).glob("*/result.json")))


def test_every_shipped_script_counts_as_released():
    new = [digest for digest in map(script_digest, SHIPPED.glob("run_*.py")) if digest not in RELEASED]
    assert not new, f"add {' '.join(new)} to selfpretrain/config/released_scripts.txt"


def test_a_sampling_temperature(capsys):
    script, flags = "run_pretrain_electra.py", [*DATA, "--max_steps", 60]
    stock = run(script, *flags, "--link", "stock")
    apply_documented_edit(script)
    run(script, *flags, "--temperature", 1, "--link", "one")
    cold = run(script, "--temperature", "0.1", *flags, "--link", "cold")
    assert runs("pretrain") == 3 and largest_gap("stock", "one") == 0
    greedy, sampled = (result["metrics"]["validation"]["replaced_share"] for result in (cold, stock))
    assert greedy < sampled
    assert run(script, "cold/recipe.yaml", "--max_steps", 60) == cold

    with pytest.raises(InputError, match="--temperature: temperature must be a number"):
        run(script, *flags, "--temperature", "hot")
    with pytest.raises(InputError, match="has no argument temperature"):
        run("pretrain_electra", "cold/recipe.yaml")
    with pytest.raises(SystemExit):
        run(script, "--help")
    assert "--temperature TEMPERATURE" in capsys.readouterr().out
    tuned = run("finetune", *DATA, "--max_steps", 1, "--pretrain.max_steps", 60, "--pretrain.extra.temperature", "1e-1")
    assert Path(tuned["start"]).resolve() == Path("cold").resolve()


def test_span_masking():
    def share_with_a_masked_neighbour(*flags):
        def look(trainer):
            for batch in trainer.get_train_dataloader():
                for positions, labels in zip(batch["positions"], batch["labels"], strict=True):
                    masked = set(positions[labels >= 0].tolist())
                    found.extend(bool({place - 1, place + 1} & masked) for place in masked)

        found = []
        with at_step(1, look):
            run("run_pretrain_mlm.py", *DATA, "--mask_rate", 0.3, *flags)
        return np.mean(found)

    scattered = share_with_a_masked_neighbour()
    apply_documented_edit("run_pretrain_mlm.py")
    assert scattered < 0.65 < 0.8 < share_with_a_masked_neighbour("--span", 3) and runs("pretrain") == 2


def test_mean_pooling(capsys):
    script, rows = "run_finetune.py", topic_rows(20, seed=1)
    flags = [*DATA, *LEARN, "--test_file", write("test.jsonl", rows), "--num_train_epochs", 4]
    run(script, *flags)
    apply_documented_edit(script)
    with pytest.raises(InputError, match="--variant NAME"):
        run(script, *flags)
    assert run(script, *flags, "--variant", "mean", "--link", "mean")["metrics"]["test"]["accuracy"] > 0.9

    model, tokenizer = ElectraForSequenceClassification.from_pretrained("mean"), AutoTokenizer.from_pretrained("mean")
    for row, saved in zip(rows, np.load("mean/test_logits.npz")["logits"], strict=True):
        states = model.electra(**tokenizer(row["text"], return_tensors="pt")).last_hidden_state
        torch.testing.assert_close(model.classifier(states.mean(1, keepdim=True))[0], torch.tensor(saved))
    assert main(["predict", "mean", "test.jsonl"]) == 2 and "--do_predict" in capsys.readouterr().err
    run(script, "--model_name_or_path", "mean", "--test_file", "test.jsonl", "--do_predict", "--output_dir", "new")
    assert read_lines("new/test_predictions.jsonl") == read_lines("mean/test_predictions.jsonl")


def test_a_loss_term_and_a_metric_of_ones_own():
    script, flags = "run_ner.py", [*data_flags("ner", 100), *LEARN, "--max_steps", 30]
    apply_documented_edit(script)
    plain = run(script, *flags, "--variant", "plain")["metrics"]["validation"]
    penalised = run(script, *flags, "--logit_penalty", 1, "--metric_for_best_model", "word_accuracy")
    assert plain["word_accuracy"] > 0.7 and "f1" in plain
    assert penalised["history"][-1]["train_loss"] > 1 and penalised["metrics"]["validation"] != plain


@pytest.mark.parametrize(
    ("script", "line", "datasets"),
    [
        ("finetune", "        raw_datasets = load_datasets(run)\n", "raw_datasets"),
        (
            "pretrain_mlm",
            "        tokenized_datasets = load_pretraining_datasets(run, tokenizer)\n",
            "tokenized_datasets",
        ),
    ],
)
def test_a_change_to_the_datasets_is_what_the_trainer_gets(script, line, datasets):
    file, flags = f"run_{script}.py", [*data_flags(script, 100), "--num_train_epochs", 1, "--max_steps", -1]
    flags += ["--batch_size", 8]
    assert run(file, *flags)["steps"] > 10
    replace(file, line, f'{line}        {datasets}["train"] = {datasets}["train"].select(range(10, 26))\n')
    assert run(file, *flags, "--variant", "few")["steps"] == 2


def test_a_script_cannot_change_which_rows_are_scored_or_hide_a_recipe_key():
    line = "        raw_datasets = load_datasets(run)\n"
    replace("run_finetune.py", line, f"{line}        raw_datasets = raw_datasets.shuffle(seed=1)\n")
    with pytest.raises(InputError, match="drops or reorders validation rows"):
        run("run_finetune.py", *data_flags("finetune", 100))
    replace("run_pretrain_mlm.py", "mlm_probability: float = HfArg(", "mlm_probability: float = HfArg(default=0.3, ")
    with pytest.raises(InputError, match="mlm_probability is a key of the recipe"):
        run("run_pretrain_mlm.py", *DATA)


def test_an_edit_never_passes_for_a_finished_run_but_a_comment_is_no_edit(caplog):
    script = "run_pretrain_electra.py"
    first = run(script, *DATA, "--link", "first")
    replace(script, "share of the joint loss", "share of both losses")
    replace(script, "# 3. The discriminator", "# Last, the discriminator")
    assert run(script, *DATA) == first
    replace(script, "+ weight *", "+ 0 *")
    with pytest.raises(InputError, match="--variant NAME"):
        run(script, *DATA)
    run(script, *DATA, "--variant", "blind", "--link", "blind")
    assert largest_gap("first", "blind") > 0 and "blind" in Path("blind").resolve().name

    record = json.loads(Path("first/run.json").read_text())
    write("first/run.json", json.dumps({key: record[key] for key in record if key != "code"}))
    assert run("pretrain_electra", *DATA) == first and "which code made it" not in caplog.text
    assert run(script, *DATA) == first and "which code made it" in caplog.text


def test_commands_run_a_local_script_only_when_told(capsys, caplog):
    command = ["pretrain_mlm", *DATA, *SMALL]
    assert main(command) == 0 and "not used" not in caplog.text
    replace("run_pretrain_mlm.py", "set_seed(training_args.seed)", "sys.exit('mine')")
    fit = ["fit", "t.jsonl", *SMALL, "--budget", "5s"]
    study = ["study", "table2", "--sets", "qqp", "--model", "tiny", "--arm", "self", "--plan"]
    for words in (command, study):
        caplog.clear()
        capsys.readouterr()
        assert main(words) == 0 and "./run_pretrain_mlm.py differs from the shipped script" in caplog.text
    assert "Pretraining by MLM, as the recipe's auxiliary losses need it" in caplog.text

    shipped_job = capsys.readouterr().out.splitlines()[0]
    assert main([*study, "--scripts", "."]) == 0
    job = capsys.readouterr().out.splitlines()[0]
    assert "--scripts ." in job and job.split("--link")[1].split()[0] not in shipped_job
    assert main([*study, "--scripts", ".", "--objective", "electra"]) == 0
    assert "run_pretrain_mlm.py is edited, but the other objective is used" in caplog.text
    assert main([*fit, "--scripts", ".", "--span", "3"]) == 2 and "--pretrain.extra.KEY" in capsys.readouterr().err
    ended = subprocess.run(
        [sys.executable, "-m", "selfpretrain", *fit, "--scripts", "."], capture_output=True, text=True
    )
    assert ended.returncode == 1 and "mine" in ended.stderr and "--pretrain.objective electra" in ended.stderr


@pytest.mark.parametrize(
    ("script", "flags", "unread"),
    [
        ("finetune", "--class_weights --label_smoothing_factor 0.3", ["label_smoothing_factor"]),
        ("finetune", "--label_smoothing_factor 0.3 --n_best_size 3 --doc_stride 4", ["n_best_size", "doc_stride"]),
        (
            "pretrain_mlm",
            "--discriminator_weight 9 --label_smoothing_factor 0.3",
            ["discriminator_weight", "generator_hidden_size", "label_smoothing_factor"],
        ),
        ("pretrain_electra", "--discriminator_weight 9 --finetune.n_best_size 3 own.yaml", ["gist_weight"]),
    ],
)
def test_a_key_that_the_script_does_not_read_draws_a_warning(script, flags, unread):
    write("own.yaml", "pretrain:\n  gist_weight: 9\n")
    arm = ["--arm", "random"] if script == "finetune" else []
    result = run(script, *DATA, *arm, "--max_steps", 1, *flags.split())
    said = [
        text for text, code in zip(result["warnings"], result["warning_codes"], strict=True) if code == "unread_key"
    ]
    assert [re.search(r"does not read (\w+)", text)[1] for text in said] == unread


def test_predict_says_that_it_runs_the_stock_model_of_an_edited_script(caplog):
    write("run_finetune.py", Path("run_finetune.py").read_text() + "EDITED = 1\n")
    run("run_finetune.py", *DATA, *LEARN, "--max_steps", 1, "--output_dir", "out")
    assert main(["predict", "out", "t.jsonl"]) == 0 and "an edited script made" in caplog.text
