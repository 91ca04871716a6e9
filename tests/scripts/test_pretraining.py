import math
import random
from pathlib import Path

import pytest
import torch
from samples import largest_gap, run, topic_rows, weights, write
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModel, AutoModelForMaskedLM, ElectraForPreTraining, pipeline

from selfpretrain.errors import InputError

pytestmark = pytest.mark.slow

DATA = ("--train_file", "t.jsonl")


@pytest.fixture(autouse=True)
def topics(isolated):
    write("t.jsonl", topic_rows(300))


def test_electra_learns_logs_its_health_and_saves_two_stock_models():
    flags = "--max_steps 150 --batch_size 16 --logging_steps 50 --logging_first_step --discriminator_weight 50"
    result = run("pretrain_electra", *DATA, *flags.split(), "--report_to", "tensorboard", "--output_dir", "out")
    first, held_out = result["history"][0], result["metrics"]["validation"]
    assert first["loss"] == pytest.approx(first["generator_loss"] + 50 * first["discriminator_loss"], rel=1e-4)
    assert {"generator_accuracy", "replaced_share", "discriminator_precision", "discriminator_recall"} < set(first)
    assert (
        held_out["generator_loss"] < first["generator_loss"] - 0.5
        and held_out["discriminator_loss"] < math.log(2) - 0.1
    )
    events = EventAccumulator(str(next(Path("out").rglob("events.*")))).Reload()
    assert [event.step for event in events.Scalars("train/tokens_per_second")] == [1, 50, 100, 150]

    discriminator, found = ElectraForPreTraining.from_pretrained("out", output_loading_info=True)
    generator, found_too = AutoModelForMaskedLM.from_pretrained("out/generator", output_loading_info=True)
    assert not any(info[key] for info in (found, found_too) for key in ("missing_keys", "unexpected_keys"))
    torch.testing.assert_close(generator.electra.embeddings.state_dict(), discriminator.electra.embeddings.state_dict())
    torch.testing.assert_close(
        AutoModel.from_pretrained("out/checkpoint-150").state_dict(), discriminator.electra.state_dict()
    )


@pytest.mark.parametrize(("model_type", "vocabulary"), [("roberta", "bpe"), ("bert", "wordpiece")])
def test_mlm_learns_to_fill_in_words(model_type, vocabulary):
    write("t.jsonl", [{"text": f"red apple , blue river {a} {b}"} for a in "acdefg" for b in "acdefg"])
    flags = ["--model_type", model_type, "--vocabulary", vocabulary, "--max_steps", 250]
    result = run("pretrain_mlm", *DATA, *flags, "--output_dir", "out")
    fill = pipeline("fill-mask", "out")
    assert result["metrics"]["validation"]["masked_accuracy"] > 0.5 and set(result["warning_codes"]) <= {"unread_key"}
    assert fill(f"red apple , blue{fill.tokenizer.mask_token} a c")[0]["token_str"].strip() == "river"


@pytest.mark.parametrize("script", ["pretrain_electra", "pretrain_mlm"])
def test_tapt_continues_from_every_published_weight(script):
    run(script, *DATA, "--output_dir", "published")
    tapt = [*DATA, "--arm", "tapt", "--published", "published", "--max_steps", 3]
    run(script, *tapt, "--learning_rate", 0, "--output_dir", "still")
    run(script, *tapt, "--learning_rate", 1e-3, "--output_dir", "moved")
    before, after = weights("published"), weights("moved")
    assert largest_gap("published", "still") == 0
    assert all(not torch.equal(before[name], after[name]) for name in before if "key.bias" not in name)


def test_a_corpus_smaller_than_a_batch_gets_real_updates_and_a_constant_model_a_warning():
    write("t.jsonl", topic_rows(3))
    result = run("pretrain_electra", *DATA, "--batch_size", 128, "--max_steps", 10, "--logging_steps", 1)
    assert [entry["step"] for entry in result["history"] if entry.get("grad_norm", 0) > 0] == list(range(1, 11))
    assert any("constant output" in warning for warning in result["warnings"])


@pytest.mark.parametrize("script", ["pretrain_electra", "pretrain_mlm"])
@pytest.mark.parametrize("held_out", [0, 100])
def test_a_run_that_beats_a_constant_but_uses_no_context_says_that_it_is_on_the_plateau(script, held_out):
    dice, words = random.Random(0), [a + b for a in "bdfgklmn" for b in "aeiou"]
    write("noise.jsonl", [{"text": " ".join(dice.choices(words, k=12)), "label": "a"} for _ in range(2000)])
    flags = ["--max_steps", 100, "--batch_size", 32, "--logging_steps", 50, "--validation_size", held_out]
    result = run(script, "--train_file", "noise.jsonl", *flags, "--gist_weight", 0)
    [*_, loss] = (e.get("generator_loss", e.get("masked_loss")) for e in result["history"] if "loss" in e)
    assert loss < 0.98 * math.log(len(words)) and "unigram plateau" in result["warnings"][-1]


def test_a_run_that_ends_within_its_warmup_says_so():
    [warning] = run("pretrain_electra", *DATA, "--warmup_steps", 10_000)["warnings"]
    assert "unigram plateau" in warning and "lower warmup_steps" in warning


def test_roberta_trains_on_a_text_longer_than_its_positions():
    write("long.txt", "apple river " * 300)
    flags = (
        "--model_type roberta --vocabulary bpe --max_position_embeddings 514 --type_vocab_size 1 --max_steps 1".split()
    )
    result = run("pretrain_mlm", "--train_file", "long.txt", *flags, "--max_seq_length", 512)
    assert (result["corpus_tokens"], result["steps"]) == (600, 1)
    with pytest.raises(InputError, match="takes 512 at most"):
        run("pretrain_mlm", "--train_file", "long.txt", *flags, "--max_seq_length", 514)


def test_the_wrong_script_names_the_right_one():
    with pytest.raises(InputError, match="for run_pretrain_mlm.py"):
        run("pretrain_electra", *DATA, "--model", "roberta-base")
    with pytest.raises(InputError, match="for run_pretrain_electra.py"):
        run("pretrain_mlm", *DATA, "--model", "electra-small")


def test_a_finished_run_is_skipped_and_a_changed_recipe_gets_its_own_folder():
    first = run("pretrain_mlm", *DATA)
    [folder] = Path("runs/pretrain").iterdir()
    assert run("pretrain_mlm", "--train_file", write("renamed.jsonl", topic_rows(300)), "--logging_steps", 2) == first
    run("pretrain_mlm", *DATA, "--seed", 1)
    assert len(list(Path("runs/pretrain").iterdir())) == 2
    with pytest.raises(InputError, match="holds another run, which differs in pretrain.seed"):
        run("pretrain_mlm", *DATA, "--seed", 2, "--output_dir", folder)
