"""What users stored with the release still works, and gives the same numbers."""

import pickle
import pickletools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from release_jobs import (
    BLENDS,
    EXPORTS,
    FIT,
    PREDICTIONS,
    RUNS,
    STOP_AT,
    STUDY,
    blend_command,
    model_of,
    predict_command,
)
from samples import largest_gap, read_lines, stored

from selfpretrain.cli.main import main
from selfpretrain.inference.fits.loading import load_member
from selfpretrain.models.placement import Placement

pytestmark = pytest.mark.slow

# Adam scales rounding errors up in the few weights that have next to no gradient. Six steps move a weight by 0.01.
ROUNDING = 2e-4
AS_RELEASED = "--stratify null --group_near_copies null --learn_word_rules null".split()


def result(folder):
    return stored(Path(folder, "result.json"))


def logged(folder):
    """Return every figure of a run's log that does not depend on the clock."""
    entries = enumerate(result(folder)["history"])
    figures = {f"{place} {name}": value for place, entry in entries for name, value in entry.items()}
    return {name: value for name, value in figures.items() if not name.endswith(("_second", "_runtime", "perplexity"))}


def stamps(folder="runs"):
    """Return when each result.json was written, which shows whether a run was repeated."""
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("result.json")}


def assert_same_encoder(folder, name):
    """Compare all weights but the head's, which is calibrated as it is saved."""
    assert largest_gap(folder, model_of(name), but="classifier") < ROUNDING


def assert_same_predictions(now, then):
    for new, old in zip(read_lines(now), read_lines(then), strict=True):
        assert list(new) == list(old)
        for key in ("prediction", "probability"):
            assert new.get(key) == pytest.approx(old.get(key), abs=1e-5)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_recipe_finds_resumes_and_repeats_its_run(release, name, capsys):
    script, before = RUNS[name][0], stamps()
    assert main([script, f"links/{name}/recipe.yaml", "--link", "again"]) == 0
    assert Path("again").resolve() == model_of(name).resolve() and stamps() == before

    assert main([script, f"stopped/{name}/recipe.yaml"]) == 0
    assert f"stopped/{name}/checkpoint-{STOP_AT}" in capsys.readouterr().err
    assert_same_encoder(f"stopped/{name}", name)

    assert main([script, f"links/{name}/recipe.yaml", "--output_dir", "fresh"]) == 0
    assert logged("fresh") == pytest.approx(logged(model_of(name)), rel=1e-3, abs=1e-4)
    assert_same_encoder("fresh", name)


def test_stored_models_predict_what_they_did(release):
    for name in PREDICTIONS:
        assert main(predict_command(name, "now.jsonl")) == 0
        assert_same_predictions("now.jsonl", f"predicted/{name}.jsonl")


def test_a_study_keeps_its_jobs_and_its_table(release):
    table, before = Path("runs/studies/mine/scores.csv"), stamps()
    jobs, scores = sorted(Path("runs/jobs").iterdir()), table.read_text()
    for command in (["report", "mine"], [*STUDY, *AS_RELEASED]):
        table.unlink()
        assert main(command) == 0 and table.read_text() == scores
    assert len(jobs) == 3 and sorted(Path("runs/jobs").iterdir()) == jobs and stamps() == before


def test_a_fit_keeps_its_hash_and_its_runs(release, in_this_process):
    summary, before = model_of("fit") / "summary.json", stamps()
    then = stored(summary)
    summary.unlink()
    assert main(FIT) == 0
    now = stored(summary)
    assert all(now["arms"][arm]["test"] == then["arms"][arm]["test"] for arm in ("self", "random"))
    assert now["provenance"] == then["provenance"] and before.items() >= stamps().items()


@pytest.mark.parametrize("name", BLENDS)
def test_a_blend_predicts_what_it_did_and_its_fit_comes_to_the_same_scores(blends, name):
    folder, before = Path("fits", name), stamps("fits")
    assert main(["predict", str(folder), BLENDS[name][0], "--output", "now.jsonl"]) == 0
    assert_same_predictions("now.jsonl", f"predicted/{name}.jsonl")

    then = stored(folder / "summary.json")
    assert main(blend_command(name, str(folder))) == 0 and stored(folder / "summary.json") == then
    (folder / "summary.json").unlink()
    assert main(blend_command(name, str(folder))) == 0
    now = stored(folder / "summary.json")
    assert {arm: entry["score"] for arm, entry in now["arms"].items()} == {
        arm: entry["score"] for arm, entry in then["arms"].items()
    }
    assert now["best"]["score"] > then["best"]["score"] - 0.05  # it is blended anew, and has a dozen test rows
    assert stamps("fits").items() <= before.items()


@pytest.mark.parametrize("command", [["fit", *BLENDS["classes"]], ["fit", "stopped/classes/recipe.yaml"]])
def test_a_stopped_fit_goes_on_by_its_command_or_its_recipe(blends, command):
    first = Path("stopped/classes/pretrain/result.json")
    before = stamps("stopped")[first]
    assert main([*command, "--output_dir", "stopped/classes"]) == 0
    now, unbroken = (stored(f"{folder}/classes/summary.json") for folder in ("stopped", "fits"))
    assert stamps("stopped")[first] == before and now["rows"] == unbroken["rows"]
    assert now["arms"]["self"]["score"] == unbroken["arms"]["self"]["score"]


def test_a_fit_goes_on_from_its_recipe_only_with_the_same_data_and_settings(blends, capsys):
    command = ["fit", "stopped/classes/recipe.yaml", "--output_dir", "stopped/classes"]
    assert main([*command, "--learning_rate", "1"]) == 2 and "with its original settings" in capsys.readouterr().err
    Path("finetune.jsonl").write_text(Path("finetune.jsonl").read_text().replace("plum", "fig"))
    assert main(command) == 2 and "the data has changed" in capsys.readouterr().err


def test_the_third_releases_fits_and_export_predict_what_they_did(exports):
    for name, model in [("published", "service"), *((name, f"fits/{name}") for name in EXPORTS)]:
        assert main(["predict", model, EXPORTS[name][0], "--output", "now.jsonl"]) == 0
        assert_same_predictions("now.jsonl", f"predicted/{name}.jsonl")
    assert load_member(Path("fits/published/frozen"), Placement()).vectors.pooling.mode == "max"
    for name, flags in EXPORTS.items():
        then = stored(f"fits/{name}/summary.json")
        assert main(["fit", *flags, "--output_dir", f"fits/{name}"]) == 0
        assert stored(f"fits/{name}/summary.json") == then


def test_the_third_releases_pickles_predict_what_they_did(exports):
    shutil.rmtree("fits")
    shutil.rmtree("gone")
    for name in ("model", "classifier"):
        model, texts, probabilities = pickle.loads(Path(f"{name}.pickle").read_bytes())
        assert model.predict_proba(texts).tolist() == [pytest.approx(row, abs=1e-5) for row in probabilities]

    # Protocol 3 spells out each class that a pickle names.
    named = {name for code, name, _ in pickletools.genops(pickle.dumps(model, 3)) if code.name == "GLOBAL"}
    ours = {name for name in named if not name.startswith("numpy")}
    assert ours == {"selfpretrain Model", "selfpretrain.estimators TextClassifier"}

    before_any_import = "import pickle; pickle.load(open('model.pickle', 'rb'))"
    subprocess.run([sys.executable, "-c", before_any_import], check=True)


@pytest.mark.parametrize("name", EXPORTS)
def test_the_third_releases_unfinished_fits_keep_their_members(exports, name):
    then, runs = stored(f"fits/{name}/summary.json"), Path("fits", name).glob("*/model.safetensors")
    before = {file: file.stat().st_mtime_ns for file in runs if file.parent.name != "model"}
    Path(f"fits/{name}/summary.json").unlink()
    assert main(["fit", *EXPORTS[name], "--output_dir", f"fits/{name}"]) == 0
    now = stored(f"fits/{name}/summary.json")
    assert all(now["arms"][arm]["score"] == entry["score"] for arm, entry in then["arms"].items())
    assert before and all(file.stat().st_mtime_ns == stamp for file, stamp in before.items())
