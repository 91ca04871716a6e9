"""How `fit` sizes its own encoder and its runs, and what it needs around it: budgets, WordNet and thread settings."""

import os
import runpy
from types import SimpleNamespace
from unittest import mock

import pytest
from samples import write

from selfpretrain.automl.deadline import parse_budget
from selfpretrain.automl.planning import sizing
from selfpretrain.automl.planning.sizing import Pace, choose_model, choose_pretraining
from selfpretrain.config.layers import SHIPPED
from selfpretrain.data.corpus.wordnet import find_database, read_glosses
from selfpretrain.errors import InputError


def test_a_budget_needs_a_unit():
    assert [parse_budget(text) for text in ("90s", "10m", "1h30m", "2 min")] == [90, 600, 5400, 120]
    with pytest.raises(InputError, match="not a time"):
        parse_budget("10")


def test_pretraining_stops_when_the_text_runs_out_and_the_model_grows_with_text_and_time():
    assert choose_pretraining(Pace(0.1, 10), 0.1, 300)["pretrain.max_steps"] == 500
    sizes = [
        choose_model(Pace(0.01, tokens / 2500), tokens, seconds)
        for tokens, seconds in ((1e7, 600), (1e7, 900), (1e7, 4e4), (1e6, 4e4), (5e5, 4e4))
    ]
    assert sizes == ["tiny", "mini", "small", "mini", "tiny"]


def task_with(classes, kind="classification", is_paired=False):
    return SimpleNamespace(kind=kind, classes=range(classes), is_paired=is_paired)


def test_many_classes_with_few_labels_get_more_epochs():
    def epochs(classes, rows):
        return sizing.choose_finetuning(task_with(classes), rows, 32)["finetune.num_train_epochs"]

    assert [epochs(4, 800), epochs(77, 800), epochs(77, 100), epochs(77, 9000)] == [10, 24, 30, 8]


def test_only_a_few_labels_of_single_texts_get_dropout():
    assert sizing.choose_noise(task_with(4), 100_000) == {"finetune.dropout": 0.1, "finetune.embedding_noise": 0.7}
    others = [(task_with(4), 100_001), (task_with(2, is_paired=True), 500), (task_with(9, "ner"), 500)]
    assert [sizing.choose_noise(task, tokens) for task, tokens in others] == [{}, {}, {}]


def test_wordnet_has_its_glosses_without_duplicates():
    glosses = read_glosses(find_database())
    assert (len(glosses), len(set(glosses.values()))) == (117_659 - 626, 45)


def test_wnsearchdir_is_used(monkeypatch):
    for part in ("noun", "verb", "adj", "adv"):
        write(f"dict/data.{part}", f"  1 licence\n00001740 03 n 01 entity 0 000 | a {part}  \n")
    monkeypatch.setenv("WNSEARCHDIR", "dict")
    assert read_glosses(find_database())["a verb"] == "03"


@pytest.mark.parametrize(
    ("given", "spins"), [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)]
)
def test_threads_spin_briefly_unless_the_user_has_chosen(given, spins):
    with mock.patch.dict(os.environ, given, clear=True):
        runpy.run_path(str(SHIPPED / "selfpretrain" / "thread_settings.py"))
        assert os.environ.get("GOMP_SPINCOUNT") == spins


def test_the_gist_loss_is_left_out_of_a_run_that_hardly_repeats_its_text():
    pace = sizing.Pace(step_seconds=0.1, steps_per_epoch=1000)
    assert sizing.choose_losses(pace, 150) == {"pretrain.gist_weight": 0} and sizing.choose_losses(pace, 400) == {}
