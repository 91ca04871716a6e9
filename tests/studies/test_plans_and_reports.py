"""Plan and report studies at full size. The results are written by hand, so nothing trains."""

import csv
import json
import os
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from samples import topic_rows, write

from selfpretrain.cli.main import main
from selfpretrain.cli.studies import LAYERS, outline_of
from selfpretrain.config.flags import split_words
from selfpretrain.config.identity import result_settings
from selfpretrain.config.layers import RECIPES
from selfpretrain.errors import InputError
from selfpretrain.outputs import Outputs
from selfpretrain.studies import planning
from selfpretrain.studies.report import write_report
from selfpretrain.studies.runner import worker_environments
from selfpretrain.training.example_flags import recipe_from_command

# For each study: its pretraining runs, and its finetuning cells x learning rates x seeds.
SIZES = {
    "table2": (30, 50 * 2 * 3),
    "glue": (10, 96 * 3),
    "figure2": (10, 120 * 2 * 3),
    "table3": (8, 16 * 2 * 3),
    "table4": (8, 16 * 2 * 3),
    "table5": (21, 40 * 3),
    "table6": (9, 12 * 2 * 3 + 12 * 3),
    "table7": (15, 17 * 8 * 3),
    "figure3": (18, 36 * 2 * 3),  # 12 layers and width 256 are one model
    "multitask": (8, 10 * 3),
}


def expand(command):
    """Return the outline and the jobs of a study's command line."""
    return outline_of(*split_words(shlex.split(command), axes=True))


def finish(trial, test, validation=0.5, loss=1.0, **more):
    """Write a trial's result.json, as if its job had run."""
    metrics = {"validation": {"m": validation, "loss": loss}, "test": {"m": test}}
    write(f"{trial.link}/result.json", json.dumps({"format": 1, "metric": "m", "metrics": metrics, **more}))


def entries(outline, table):
    """Write the report, and return the lines of one table's CSV by their row and column."""
    write_report(outline, Path(), Outputs("study"))
    with open(f"{table}.csv", newline="") as file:
        return {tuple(row.values())[:2]: row for row in csv.DictReader(file)}


def test_every_study_is_listed_here():
    assert {path.stem for path in (RECIPES / "studies").glob("*.yaml")} == {*SIZES, *LAYERS}


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.slow
def test_a_study_plans_at_full_size_with_no_data_and_reports_not_run(name):
    outline, jobs = expand(name)
    stages = Counter(job.name.partition("-")[0] for job in jobs)
    assert (stages["pretrain"], stages["finetune"]) == SIZES[name]
    assert all(job.cost.flops > 1e12 for job in jobs)
    report = write_report(outline, Path(), Outputs("study"))
    assert "not run" in report and " ± " not in report.partition("##")[2]


@pytest.mark.parametrize(
    ("name", "tables"), [("table2", ["table2"]), ("table5", ["table5"]), ("table6", ["electra", "mlm"])]
)
def test_the_papers_raw_scores_give_its_benefit_columns(name, tables):
    outline, _ = expand(f"{name} --seeds 1")
    compared = 0
    for layout in [layout for layout in outline.layouts if layout.name in tables]:
        for cell in [cell for cell in outline.cells if layout.only.items() <= cell.labels.items()]:
            for trial in cell.trials:
                finish(trial, layout.paper[cell.labels["task"]][cell.labels["arm"]] / 100)
        for (_, column), row in entries(outline, layout.name).items():
            assert float(row["ours"]) == pytest.approx(float(row["paper"]), abs=0.75 if column == "benefit %" else 1e-3)
            compared += column == "benefit %"
    assert compared == {"table2": 11, "table5": 10, "table6": 8}[name]


def test_studies_share_jobs_and_the_cost_follows_the_paper():
    table2, figure2 = ({job.name: job for job in expand(f"{name} --sets qqp")[1]} for name in ("table2", "figure2"))
    assert set(figure2) < set(table2)
    [job] = [job for job in figure2.values() if job.script == "pretrain_electra"]
    assert job.cost.gpu_hours == pytest.approx(72, rel=0.05)
    by_hand, in_study = (recipe_from_command(argv, "pretrain_mlm") for argv in (["qqp"], job.argv))
    assert (in_study.encoder, in_study.data) == (by_hand.encoder, by_hand.data)
    assert result_settings(in_study, "pretrain") == result_settings(by_hand, "pretrain")


def test_released_models_follow_the_corpus_axis():
    jobs = expand("glue --sets qqp yahoo --glue_sets glue-rte --seeds 1 --arm released")[1]
    recipes = [recipe_from_command(job.argv, "finetune") for job in jobs]
    released = [recipe.data.released_name for recipe in recipes if recipe.finetune.init == "released"]
    assert released == ["qqp", "yahooanswertopics"] and len(jobs) == 4
    with pytest.raises(InputError, match="varies corpus.half"):
        expand("table3 --arm released")


def test_the_report_passes_on_the_warnings_of_the_runs_that_it_shows():
    outline, _ = expand("table2 --sets qqp --arm random --seeds 2")
    for trial in outline.cells[0].trials:
        finish(trial, 0.5, validation=trial.rate, warnings=[f"at <{trial.rate}>"])
    assert "## Warnings\n\n- qqp, random: at \\<0.0001\\>\n\n" in write_report(outline, Path(), Outputs("study"))


def test_the_miniature_gives_each_arm_its_own_settings_and_the_table_says_that_their_sizes_differ():
    data_flags = "--sets tickets --tasks.tickets.train_file t.jsonl --tasks.tickets.test_size 0.2"
    write("t.jsonl", topic_rows(50))
    outline, jobs = expand(f"table2 miniature {data_flags} --published encoder --outside_file t.jsonl")
    assert Counter(job.script for job in jobs) == {"pretrain_mlm": 3, "finetune": 15}
    for cell in outline.cells:
        is_published = cell.labels["arm"] in ("offshelf", "tapt")
        config = {"num_hidden_layers": 7, "hidden_size": 384, "pooling_layer": True}
        for trial in cell.trials:
            assert (trial.rate is None) == is_published
            finish(trial, 0.5)
            write(f"{trial.link}/config.json", json.dumps(config if is_published else {"n_layers": 2, "dim": 128}))
    sizes = "differ in size: 2 layers of 128 for random, self, wikisub; 6 layers of 384 for offshelf, tapt."
    assert sizes in write_report(outline, Path(), Outputs("study"))


def test_the_learning_rate_is_picked_on_validation_and_gaps_are_marked():
    outline, _ = expand("table2 --sets qqp sentiment140 --arm self random --seeds 1 2")
    for cell in outline.cells[:3]:
        for trial in cell.trials[: 3 if cell.labels == {"task": "qqp", "arm": "self"} else 4]:
            low = trial.rate == 1e-5  # better on validation, by the metric and not by the loss; worse on test
            finish(trial, (0.6 if low else 0.8) + trial.seed / 50, validation=0.5 + low / 10, loss=1.0 + low)
    found = entries(outline, "table2")
    values = {
        key: [row[name] for name in ("ours", "deviation", "learning_rate", "status")] for key, row in found.items()
    }
    assert values["qqp", "random"] == ["63.0", "1.4142", "1e-05", "complete"]
    assert values["qqp", "self"] == ["83.0", "1.4142", "0.0001", "partial"]
    assert values["sentiment140", "random"][:3] == ["83.0", "1.4142", "0.0001"]
    assert values["sentiment140", "self"][3] == values["mean", "self"][3] == "not run"
    assert values["mean", "random"][0] == "73.0"
    assert "| qqp | 63.00 ± 1.41 (82.93) | 83.00 ± 1.41† (90.66) |" in Path("report.md").read_text()


def test_glue_takes_any_model_and_averages_only_when_all_eight_have_run():
    outline, jobs = expand("glue --model_name_or_path user/model --seeds 1")
    assert len(jobs) == 8 and all("--model_name_or_path user/model" in job.command for job in jobs)
    for number, cell in enumerate(outline.cells):
        assert entries(outline, "glue")["user/model", "mean"]["status"] == "not run"
        finish(cell.trials[0], number / 10)
    assert entries(outline, "glue")["user/model", "mean"]["ours"] == "35.0"


def test_a_users_file_swaps_data_and_names_stay_text():
    name = "=a|$b_<i>"
    tasks = {
        name: {
            "kind": "classification",
            "train_file": write("t.csv", "1"),
            "test_size": 0.2,
            "finetune": {"batch_size": 4},
        }
    }
    write(
        "mine.yaml", json.dumps({"include": "figure2", "model": "tiny", "sets": [name], "tasks": tasks, "max_steps": 7})
    )
    outline, jobs = expand("mine.yaml --published user/base")
    assert all("--max_steps 7" in job.command for job in jobs) and "--batch_size 4" in jobs[-1].command
    assert (f"'{name}", f"'{name}") in entries(outline, "figure2")
    assert r"=a\|\$b\_\<i\>" in Path("report.md").read_text()
    assert r"=a\textbar{}\$b\_" in Path("figure2.tex").read_text()
    write("t.csv", "2")
    assert not {job.name for job in jobs} & {job.name for job in expand("mine.yaml --published user/base")[1]}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("table9", "Did you mean table"),
        ("table2 --max_step 3", "--max_step: unknown key max_step. Did you mean max_steps"),
        ("table2 --train_file a.csv", "would go to every set"),
        ("table2 --sets qqp --tasks.qqp.train_file a.csv", "qqp has no test split"),
        ("table2 --tasks.agnew.train_file a.csv", "Did you mean agnews"),
        ("table2 --hub_token hf_x", "set HF_TOKEN"),
        ("table2 --seeds 0", "seeds is how many"),
        ("table7 --order sorted", "order is one of shuffled, standard, tfidf"),
        ("glue --learning_rates 1e-4 3e-4", "no validation split"),
        ("table2 bad.yaml", "bad.yaml, line 2: max_steps must be a whole number"),
    ],
)
def test_a_bad_study_is_refused_before_any_job(command, message):
    write("bad.yaml", "pretrain:\n  max_steps: many\n")
    with pytest.raises(InputError, match=message):
        expand(command)


def test_the_slurm_arrays_run_every_planned_command_once(capsys, monkeypatch):
    monkeypatch.setattr(planning, "MAX_ARRAY_SIZE", 4)
    assert main(["study", "table4", "--sets", "qqp", "--plan", "--run_name", "it's $(x)"]) == 0
    lines = capsys.readouterr().out.splitlines()
    planned = [shlex.split(line, comments=True)[1:] for line in lines if not line.startswith("#")]
    assert len(planned) == 13 and "afterany:$(sbatch --parsable runs/studies/table4/pretrain.sbatch)" in lines[-1]
    Path(write("bin/selfpretrain", '#!/bin/sh\nprintf "%s\\t" "$@"; echo\n')).chmod(0o755)
    ran = []
    for stage, tasks in (("pretrain", 1), ("finetune", 4)):
        assert f"--array=0-{tasks - 1}\n" in Path(script := f"runs/studies/table4/{stage}.sbatch").read_text()
        for task in range(tasks):
            environment = {"PATH": f"bin:{os.environ['PATH']}", "SLURM_ARRAY_TASK_ID": str(task)}
            ran += subprocess.check_output(["bash", script], env=environment, text=True).splitlines()
    assert sorted(line.split("\t")[:-1] for line in ran) == sorted(planned)


def test_the_plan_lists_missing_files_once_and_says_what_its_hours_assume(capsys):
    write("jigsaw/train.csv", "id,comment_text\n")
    assert main(["study", "table2", "--sets", "qqp", "jigsaw", "--plan"]) == 0
    plan = capsys.readouterr().out
    test, labels, advice = [line for line in plan.splitlines() if line.startswith("# Missing")]
    assert "jigsaw/test.csv" in test and "jigsaw/test_labels.csv" in labels and "kaggle.com" in advice
    assert "rows were all full" in plan and "finetuning runs as fast" in plan


def test_each_gpu_gets_a_worker():
    assert [env["CUDA_VISIBLE_DEVICES"] for env in worker_environments(["2", "5"], None)] == ["2", "5"]
    assert [env["CUDA_VISIBLE_DEVICES"] for env in worker_environments(["2", "5"], 3)] == ["2", "5", "2"]


def test_each_seed_can_have_a_pretraining_of_its_own():
    _, jobs = expand("table2 --sets qqp --arm self --seeds 3 --pretraining_seeds")
    seed_of = {job.name: job.arguments[job.arguments.index("--seed") + 1] for job in jobs}
    finetunings = [job for job in jobs if job.depends_on]
    assert len(jobs) - len(finetunings) == 3 and len(finetunings) == 6
    assert all(seed_of[job.name] == seed_of[job.depends_on] for job in finetunings)


OWN_SET = "--sets t --tasks.t.train_file t.jsonl --tasks.t.test_size 0.2 --tasks.t.kind classification"


def test_the_first_seed_searches_rates_and_epochs_and_the_others_count_only_at_its_choice():
    write("t.jsonl", topic_rows(40))
    flags = "--model tiny --arm random --learning_rates 1e-3 2e-3 --epoch_counts 2 5 --search_seeds 1"
    outline, jobs = expand(f"table2 {OWN_SET} {flags}")
    [cell] = outline.cells
    assert len(jobs) == 12 and outline.progress() == (0, 6)
    assert Counter(job.arguments[job.arguments.index("--num_train_epochs") + 1] for job in jobs) == {"2.0": 6, "5.0": 6}
    for trial in cell.trials:
        is_best = trial.hyperparameters == (2e-3, 2)
        if trial.searches:
            finish(trial, test=0.7 if is_best else 0.9, validation=0.6 if is_best else 0.5)
        elif not is_best:  # as a Slurm array would leave them. They must not sway the choice.
            finish(trial, test=0.9, validation=1.0)
    row = entries(outline, "table2")["t", "random"]
    assert [row[key] for key in ("ours", "learning_rate", "epochs", "status")] == ["70.0", "0.002", "2.0", "partial"]

    for trial in cell.trials:
        if not trial.searches and trial.hyperparameters == (2e-3, 2):
            finish(trial, test=0.4, validation=0.1)
    row = entries(outline, "table2")["t", "random"]
    assert (float(row["ours"]), row["runs"], row["status"]) == (50, "3", "complete") and outline.progress() == (6, 6)


def test_a_kinds_settings_reach_only_the_tasks_of_that_kind():
    write("t.jsonl", topic_rows(40))
    flags = "--model tiny --arm self --seeds 1 --classification.dropout 0.25 --arms.self.ner.valid_tags true"
    _, jobs = expand(f"table2 {OWN_SET} {flags}")
    assert len(jobs) == 2 and all("--dropout 0.25" in job.command and "valid_tags" not in job.command for job in jobs)


@pytest.mark.slow
def test_at_equal_size_every_arm_searches_alike_and_every_seed_has_its_own_pretraining():
    write("encoder/config.json", json.dumps({"model_type": "bert", "num_hidden_layers": 2, "hidden_size": 128}))
    outline, jobs = expand("table2 equal_size from_hub --published encoder")
    assert len(outline.cells) == 8 * 5 and sum(job.script == "pretrain_mlm" for job in jobs) == 8 * 3 * 3
    searches = {(cell.labels["task"], sum(trial.searches for trial in cell.trials)) for cell in outline.cells}
    assert len(searches) == 8 and not any("data/" in job.command for job in jobs)
