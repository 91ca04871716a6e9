"""The planner, on made-up measurements."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import write

from selfpretrain.automl.planning.facts import Encoder, Facts
from selfpretrain.automl.planning.planner import Done, Options, plan
from selfpretrain.automl.planning.portfolio import read_portfolio
from selfpretrain.automl.planning.setup import choose_setup
from selfpretrain.automl.planning.time_sharing import Claim, share_out
from selfpretrain.errors import InputError

LARGE, SMALL = Encoder("large", 110), Encoder("small", 11)
RELATED = Encoder("related", 43, finetuned_on="a like task")
SHORT_TEXTS = Facts(
    kind="classification",
    labelled_rows=5000,
    unlabelled_rows=0,
    validation_rows=500,
    classes=4,
    token_counts=(20, 30, 40),
    corpus_tokens=150_000,
    whole_texts=True,
    paired=False,
    on_cpu=True,
    inference_speed=1e11,
    training_speed=2e11,
    counting_speed=1.25e5,
)
WITH_ENCODERS = replace(SHORT_TEXTS, encoders=(LARGE, SMALL))
KINDS = ("classification", "multilabel", "regression", "choice", "ner", "qa")
PORTFOLIOS = {kind: read_portfolio(kind) for kind in KINDS}


def options_for(facts, budget, **requested):
    return Options(PORTFOLIOS[facts.kind], choose_setup(facts, budget, requested), requested)


def steps_for(facts, budget, **requested):
    return {step.name: step for step in plan(facts, budget, options_for(facts, budget, **requested))}


def simulate(facts, budget, score=lambda step: 0.5, **requested):
    """Return the finished steps of a fit in which each takes just the seconds that it was given."""
    options, done = options_for(facts, budget, **requested), []
    while steps := plan(facts, budget - sum(entry.seconds for entry in done), options, done):
        step = steps[0]
        done.append(Done(step, (step.name,), score(step), step.seconds, step.seconds))
    return {entry.step.name: entry for entry in done}


@st.composite
def any_facts(draw):
    kind, rows = draw(st.sampled_from(KINDS)), draw(st.integers(30, 1_000_000))
    tokens, speed = draw(st.integers(5, 2000)), draw(st.floats(2e10, 1e14))
    return replace(
        SHORT_TEXTS,
        kind=kind,
        labelled_rows=rows,
        unlabelled_rows=draw(st.sampled_from([0, 100_000])),
        token_counts=(tokens,),
        corpus_tokens=rows * tokens,
        whole_texts=kind not in ("ner", "qa"),
        inference_speed=speed,
        training_speed=speed,
        encoders=draw(st.sampled_from([(), (SMALL,), (RELATED, LARGE, SMALL)])),
    )


@given(any_facts(), st.integers(300, 100_000))
def test_a_plan_fits_its_budget_and_answers_the_papers_question(facts, budget):
    done = simulate(facts, budget)
    assert sum(entry.seconds for entry in done.values()) <= budget * 1.0001
    assert {"random", "pretrain", "self"} <= done.keys()
    assert done["self"].seconds >= 0.99 * done["random"].seconds > 0 < done["pretrain"].seconds


def test_time_is_divided_by_share_up_to_what_each_step_can_use():
    claims = {"a": Claim(1, 0, 10), "b": Claim(1, 0, math.inf), "c": Claim(2, 0, math.inf), "spare": Claim(0, 1, 50)}
    assert share_out(claims, 100) == pytest.approx({"a": 10, "b": 30, "c": 60})
    assert share_out({name: claims[name] for name in ("a", "spare")}, 40) == pytest.approx({"a": 10, "spare": 30})


def test_a_step_with_too_little_time_is_dropped_with_those_that_need_it():
    claims = {"a": Claim(1, 0, math.inf), "b": Claim(1, 80, math.inf), "c": Claim(1, 0, math.inf, needs=("b",))}
    assert share_out(claims, 100) == pytest.approx({"a": 100})
    assert list(share_out(claims | {"b": replace(claims["b"], required=True)}, 100)) == ["a", "b", "c"]


@pytest.mark.parametrize(("budget", "encoder"), [(180, "small"), (600, "small"), (36_000, "large")])
def test_the_encoder_is_one_that_there_is_time_to_finetune(budget, encoder):
    assert steps_for(WITH_ENCODERS, budget)["offshelf"].encoder == encoder


def test_long_texts_are_still_finetuned_on_and_validate_on_fewer_rows():
    facts = replace(WITH_ENCODERS, token_counts=(400,), labelled_rows=25_000, validation_rows=2500)
    setup = choose_setup(facts, 180, {})
    assert (setup.length, setup.validation_rows) == (128, 500) and "offshelf" in steps_for(facts, 180)
    assert choose_setup(facts, 360_000, {}).length == 512


def test_under_five_minutes_an_encoder_has_the_time_of_our_own_networks_unless_they_are_asked_for():
    assert "pretrain" not in steps_for(WITH_ENCODERS, 299) and "pretrain" in steps_for(WITH_ENCODERS, 300)
    assert "pretrain" in steps_for(WITH_ENCODERS, 60, own_networks=True)
    assert "pretrain" in steps_for(replace(WITH_ENCODERS, on_cpu=False), 60)


def test_finetuning_starts_from_the_related_checkpoint_only_if_that_gave_a_model():
    facts = replace(SHORT_TEXTS, labelled_rows=2000, paired=True, encoders=(RELATED, SMALL))
    assert simulate(facts, 180)["offshelf"].step.start == "related"
    options = options_for(facts, 180)
    failed = Done(steps_for(facts, 180)["related"], ())
    [offshelf] = [step for step in plan(facts, 150, options, [failed]) if step.name == "offshelf"]
    assert (offshelf.start, offshelf.encoder) == (None, "small")


def test_the_better_arm_gets_the_further_seeds():
    done = simulate(replace(SHORT_TEXTS, kind="choice"), 600, lambda step: step.name == "random", extra_seeds=2)
    assert [entry.step.family for name, entry in done.items() if name.startswith("seed")] == ["random"] * 2


def test_the_users_settings_override_the_budget():
    assert "student" not in steps_for(SHORT_TEXTS, 600, student_rows=0)
    assert steps_for(SHORT_TEXTS, 1, student_rows=500, own_networks=True)["student"].limit == math.inf
    assert "student" not in steps_for(SHORT_TEXTS, math.inf)


def test_a_slow_device_still_tries_the_related_checkpoint():
    slow = {"inference_speed": 5e10, "training_speed": 5e10, "validation_rows": 250, "token_counts": (100,)}
    assert "related" in steps_for(replace(SHORT_TEXTS, paired=True, encoders=(RELATED, SMALL), **slow), 180)


def test_the_linear_members_of_a_large_file_learn_from_a_sample_and_leave_time_to_finetune():
    facts = replace(WITH_ENCODERS, token_counts=(400,), labelled_rows=100_000, classes=2)
    done = simulate(facts, 180)
    assert 5000 < done["tfidf"].step.rows < 20_000 and "offshelf" in done


def test_a_step_that_was_stopped_is_finished_and_one_that_is_asked_for_gets_what_it_builds_on():
    options = options_for(WITH_ENCODERS, 180)
    assert "offshelf" not in [step.name for step in plan(WITH_ENCODERS, 5, options)]
    assert "offshelf" in [step.name for step in plan(WITH_ENCODERS, 5, replace(options, interrupted="offshelf"))]
    assert {"offshelf", "adapted"} <= steps_for(WITH_ENCODERS, 5, tapt_steps=100).keys()


def test_beside_an_encoder_our_own_arms_get_the_epochs_that_a_verdict_needs():
    assert steps_for(WITH_ENCODERS, 600)["random"].rows >= 4 * WITH_ENCODERS.labelled_rows


def test_a_users_portfolio_is_checked():
    write("mine/recipes/fit.yaml", "portfolios: {ner: {a: 1}}\ncandidates: {a: {learner: crf, most_row: 3}}")
    with pytest.raises(InputError, match="mine/recipes/fit.yaml.*most_row"):
        read_portfolio("ner", "mine")
