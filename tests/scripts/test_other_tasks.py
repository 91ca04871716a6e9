"""Each script learns a small task after pretraining on it, and stock transformers gives the same answers."""

import numpy as np
import pytest
import torch
from samples import FILLER, choice_rows, multitask_recipe, question_rows, read_lines, run, tagged_rows, write
from transformers import AutoModelForMultipleChoice, AutoModelForQuestionAnswering, AutoTokenizer, pipeline

from selfpretrain.data.task import load_task
from selfpretrain.errors import InputError
from selfpretrain.training.example_flags import recipe_from_command
from selfpretrain.training.multitask import MixedOrder

pytestmark = pytest.mark.slow

DATA = ("--train_file", "train.jsonl", "--test_file", "test.jsonl")
QUICK = "--learning_rate 3e-3 --batch_size 16 --dropout 0 --output_dir out".split()


def pretrain_and_finetune(script, train, test, *flags, model=()):
    write("train.jsonl", train)
    write("test.jsonl", test)
    run("pretrain_electra" if not model else "pretrain_mlm", *DATA, *model)
    return run(script, *DATA, *QUICK, *model, *flags)["metrics"]["test"]


@pytest.mark.parametrize("model", [(), ("--model_type", "roberta", "--vocabulary", "bpe", "--vocab_size", 400)])
def test_ner_tags_and_scores_words_past_the_length_limit(model):
    tokens = (FILLER * 4)[:37] + ["zinc", "the", "old"]
    far = {"tokens": tokens, "tags": ["B-metal" if word == "zinc" else "O" for word in tokens]}
    scores = pretrain_and_finetune("ner", tagged_rows(300), [far], "--max_seq_length", 16, model=model)
    assert scores["f1"] == scores["f1/metal"] == 1
    assert read_lines("out/test_predictions.jsonl")[0]["prediction"] == far["tags"]
    assert [row["entity"] for row in pipeline("token-classification", "out")("we saw the plum")] == ["B-fruit"]


@pytest.mark.parametrize("unanswerable", [0, 0.3])
def test_qa_finds_answers_through_windows(unanswerable):
    test = question_rows(50, 1, unanswerable)
    scores = pretrain_and_finetune("qa", question_rows(300, 0, unanswerable), test, "--max_seq_length", 16)
    assert scores["exact_match"] > 0.9 and np.load("out/test_logits.npz")["examples"].size > 75
    inputs = AutoTokenizer.from_pretrained("out")("which fruit", "we saw the plum near", return_tensors="pt")
    [starts] = AutoModelForQuestionAnswering.from_pretrained("out")(**inputs).start_logits
    assert 1 + starts[1:].argmax() == 7  # the first token stands for "not in this window"


def test_swag_with_any_number_of_choices():
    test = choice_rows(50, 1)
    assert pretrain_and_finetune("swag", choice_rows(300), test)["accuracy"] > 0.9
    choices = test[0]["choices"]
    inputs = AutoTokenizer.from_pretrained("out")(
        [test[0]["context"]] * len(choices), choices, padding=True, return_tensors="pt"
    )
    stock = AutoModelForMultipleChoice.from_pretrained("out")(**{name: values[None] for name, values in inputs.items()})
    ours = torch.from_numpy(np.load("out/test_logits.npz")["logits"][:1, : len(choices)])
    torch.testing.assert_close(stock.logits, ours, atol=1e-4, rtol=1e-4)


def test_multitask_learns_both_tasks_and_exports_each():
    recipe = multitask_recipe(400)
    run("pretrain_mlm", recipe, "--model_type", "bert")
    scores = run("multitask", recipe, "--model_type", "bert", *QUICK, "--mixing", "proportional")["metrics"]["test"]
    assert scores["topic/accuracy"] > 0.9 and scores["amount/pearson"] > 0.8
    assert scores["mean"] == pytest.approx((scores["topic/accuracy"] + scores["amount/pearson"]) / 2)
    assert pipeline("text-classification", "out/tasks/topic")("we saw iron zinc")[0]["label"] == "metal"
    pair = read_lines("amount-test.jsonl")[0]
    stock = pipeline("text-classification", "out/tasks/amount")({"text": pair["text1"], "text_pair": pair["text2"]})
    assert stock["score"] == pytest.approx(
        read_lines("out/tasks/amount/test_predictions.jsonl")[0]["prediction"], abs=1e-4
    )


def test_corpora_can_be_chosen_and_capped_and_a_tasks_file_set_by_flag():
    def sizes(flags):
        recipe = recipe_from_command([multitask_recipe(40), "--validation_size", "0", *flags.split()], "pretrain_mlm")
        return [len(split) for split in load_task(recipe.data, "unused").corpus]

    assert [sizes(""), sizes("--corpora amount"), sizes("--equal_corpora")] == [[40, 20], [20], [20, 20]]
    assert sizes(f"--tasks.topic.train_file {write('other.txt', 'one line')}") == [1, 20]
    with pytest.raises(InputError, match="Did you mean topic"):
        sizes("--tasks.topics.train_file x")


def test_the_three_ways_to_mix_tasks():
    class Part:
        def __init__(self, rows):
            self.lengths = np.ones(rows)

    class Both:
        tasks, starts = {"a": Part(8), "b": Part(4)}, [0, 8, 12]

    def tasks(mixing):
        batches = MixedOrder(Both, 2, "random", 0, mixing).epoch(0)
        assert set(batches.ravel()) == set(range(12)) and ((batches >= 8).all(1) == (batches >= 8).any(1)).all()
        return "".join("ab"[int(batch[0] >= 8)] for batch in batches)

    assert (tasks("sequential"), tasks("alternating")) == ("aaaabb", "abababab")
    assert sorted(tasks("proportional")) == list("aaaabb") != list(tasks("proportional"))


def test_the_wrong_script_for_the_data_names_the_right_one():
    with pytest.raises(InputError, match="for run_ner.py"):
        run("finetune", "--train_file", write("a.jsonl", tagged_rows(20)))
    with pytest.raises(InputError, match="for run_multitask.py"):
        run("finetune", multitask_recipe(20))
