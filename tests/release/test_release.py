"""What users stored and copied with the release still works, and gives the same numbers."""

import json
import runpy
import shutil
from pathlib import Path

import pytest
from release_jobs import FIT, PREDICTIONS, RUNS, STOP_AT, STUDY, flags_of, model_of, predict_command
from samples import largest_gap, read_lines

from selfpretrain.cli.main import main

# Adam scales rounding errors up in the few weights that have next to no gradient. Six steps move a weight by 0.01.
ROUNDING = 2e-4


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def logged(folder):
    """Every figure of the log that does not depend on the clock."""
    entries = enumerate(result(folder)["history"])
    figures = {f"{place} {name}": value for place, entry in entries for name, value in entry.items()}
    return {name: value for name, value in figures.items() if not name.endswith(("_second", "_runtime"))}


def stamps():
    return {path: path.stat().st_mtime_ns for path in Path("runs").rglob("result.json")}


def assert_as_released(folder, name):
    assert logged(folder) == pytest.approx(logged(model_of(name)), rel=1e-3, abs=1e-4)
    assert largest_gap(folder, model_of(name)) < ROUNDING
    ours, theirs = (json.loads(Path(place, "config.json").read_text()) for place in (folder, model_of(name)))
    assert ours == theirs


@pytest.mark.parametrize("name", RUNS)
def test_a_run_keeps_its_hash_its_losses_and_its_weights_and_resumes(release, name, capsys):
    command, before = [RUNS[name][0], *flags_of(name)], stamps()
    assert main([*command, "--link", "again"]) == 0
    assert Path("again").resolve() == model_of(name).resolve() and stamps() == before

    assert main([*command, "--output_dir", "fresh"]) == 0
    assert_as_released("fresh", name)

    assert main([*command, "--output_dir", f"stopped/{name}"]) == 0
    assert f"Resuming from stopped/{name}/checkpoint-{STOP_AT}" in capsys.readouterr().err
    assert largest_gap(f"stopped/{name}", model_of(name)) < ROUNDING


@pytest.mark.parametrize("name", RUNS)
def test_a_copy_of_a_released_script_runs_on_todays_package(release, name):
    copy = runpy.run_path(str(release / f"run_{RUNS[name][0]}.py"))["main"]
    assert copy(flags_of(name)) == result(model_of(name))
    assert copy([*flags_of(name), "--output_dir", "fresh"]) == result("fresh")
    assert_as_released("fresh", name)


def test_a_stored_recipe_names_the_same_run(release):
    for name, (script, _) in RUNS.items():
        assert main([script, f"links/{name}/recipe.yaml", "--link", "again"]) == 0
        assert Path("again").resolve() == model_of(name).resolve()


def test_copies_of_the_released_recipes_name_the_same_runs(release):
    shutil.copytree(release / "recipes", "recipes")
    before = stamps()
    assert [main([script, *flags_of(name)]) for name, (script, _) in RUNS.items()] == [0] * len(RUNS)
    assert stamps() == before


def test_stored_models_predict_what_they_did(release):
    for name in PREDICTIONS:
        assert main(predict_command(name, "now.jsonl")) == 0
        for now, then in zip(read_lines("now.jsonl"), read_lines(f"predicted/{name}.jsonl"), strict=True):
            assert list(now) == list(then)
            for key in ("prediction", "probability"):
                assert now.get(key) == pytest.approx(then.get(key), abs=1e-5)


def test_a_study_keeps_its_jobs_and_its_table(release):
    table, before = Path("runs/studies/mine/scores.csv"), stamps()
    jobs, scores = sorted(Path("runs/jobs").iterdir()), table.read_text()
    for command in (STUDY, ["report", "mine"]):
        table.unlink()
        assert main(command) == 0 and table.read_text() == scores
    assert len(jobs) == 3 and sorted(Path("runs/jobs").iterdir()) == jobs and stamps() == before


def test_a_fit_keeps_its_hash_and_resumes_to_the_same_verdict(release):
    summary, before = model_of("fit") / "summary.json", stamps()
    then = json.loads(summary.read_text())
    summary.unlink()
    assert main(FIT) == 0
    now = json.loads(summary.read_text())
    assert all(now[key] == then[key] for key in ("arms", "verdict", "differences", "model_arm", "provenance"))
    assert now["best"]["score"] == now["model"]["score"] and not (model_of("fit") / "best").exists()
    assert stamps() == before
