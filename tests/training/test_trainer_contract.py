"""What the transformers docs promise of a Trainer holds for each script's."""

from unittest import mock

import numpy as np
import pytest
import torch
from samples import MAKERS, SCRIPTS, data_flags, run, write
from transformers import TrainerCallback
from transformers.trainer_utils import PredictionOutput

from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.pretraining import PretrainingTrainer

pytestmark = pytest.mark.slow


class Events(TrainerCallback):
    def __init__(self):
        self.seen = []

    def on_prediction_step(self, *_, **__):
        self.seen.append("step")

    def on_evaluate(self, *_, metrics, **__):
        self.seen.append(metrics)

    def on_predict(self, *_, metrics, **__):
        self.seen.append(metrics)


def trained(script):
    test = ["--test_file", write("test.jsonl", MAKERS[script](11, seed=1))] if script in MAKERS else []
    base = FinetuningTrainer if script in (*MAKERS, "multitask") else PretrainingTrainer
    with mock.patch.object(base, "finish", autospec=True, side_effect=base.finish) as finish:
        result = run(script, *data_flags(script, 60), *test, "--max_steps", 3, "--batch_size", 8, "--output_dir", "out")
    trainer, *datasets = finish.call_args.args
    return trainer, result, datasets[0]["test"] if datasets else None


@pytest.mark.parametrize("script", SCRIPTS)
def test_compute_loss_needs_no_count_and_returns_outputs(script):
    trainer, _, _ = trained(script)
    batch = next(iter(trainer.get_train_dataloader()))
    keys, model = set(batch), trainer.model.eval()
    loss, outputs = trainer.compute_loss(model, batch, return_outputs=True)
    doubled = 2 * torch.tensor(trainer.count_targets(batch))
    assert trainer.compute_loss(model, batch) == loss > 0 and set(batch) == keys
    assert trainer.compute_loss(model, batch, num_items_in_batch=doubled).item() == pytest.approx(loss.item() / 2)
    assert len(outputs.start_logits if script == "qa" else outputs.logits) == 8


@pytest.mark.parametrize("script", MAKERS)
def test_finetuning_evaluates_and_predicts_the_data_that_it_is_given(script):
    trainer, result, test = trained(script)
    events = Events()
    trainer.add_callback(events)
    metrics, output = trainer.evaluate(test), trainer.predict(test)
    for name, value in result["metrics"]["test"].items():
        assert metrics[f"eval_{name}"] == output.metrics[f"test_{name}"] == value
    assert metrics != trainer.evaluate() and metrics["eval_loss"] > 0
    assert isinstance(output, PredictionOutput) and all(
        seen in events.seen for seen in ("step", metrics, output.metrics)
    )

    rows = trainer.predict(test.select([7, 2]))
    for place, row in enumerate((7, 2)):
        alone = trainer.predict(test.select([row])).predictions[0]
        for padded in (output.predictions[row], rows.predictions[place]):
            np.testing.assert_allclose(padded[: len(alone)], alone, atol=1e-5)
    assert len(output.predictions) == len(output.label_ids) == 11 and list(rows.metrics) == ["test_loss"]
    trainer.temperatures[:] = 1  # a script's own loss knows nothing of the calibration
    whole, selected = (trainer.evaluate(dataset)["eval_loss"] for dataset in (test, test.select(range(10, -1, -1))))
    assert selected == pytest.approx(whole, rel=1e-4)

    trainer.compute_metrics = lambda found: {"rows": len(found.label_ids)}
    assert trainer.evaluate({"mine": test}, metric_key_prefix="held")["held_mine_rows"] == 11


def test_multitask_predicts_every_tasks_rows():
    trainer, result, test = trained("multitask")
    output = trainer.predict(test)
    assert output.predictions.shape == (75, 4) and output.metrics["test_mean"] == result["metrics"]["test"]["mean"]


@pytest.mark.parametrize("script", SCRIPTS[:2])
def test_pretraining_evaluates_and_predicts_the_corpus_that_it_is_given(script):
    trainer, result, _ = trained(script)
    corpus = trainer.train_dataset
    output, metrics = trainer.predict(corpus), trainer.evaluate(corpus)
    assert trainer.evaluate()["eval_loss"] == result["metrics"]["validation"]["loss"] != metrics["eval_loss"]
    assert len(output.predictions) == len(corpus) and output.metrics["test_loss"] == metrics["eval_loss"]
    labels, used = output.label_ids, output.label_ids != -100
    if script == "pretrain_electra":
        assert (labels == 1).sum() / trainer.lengths.sum() == pytest.approx(metrics["eval_replaced_share"])
        assert (used.sum(1) >= trainer.lengths).all()
    else:
        log_probabilities = np.take_along_axis(output.predictions, labels.clip(min=0)[..., None], -1)[..., 0]
        assert -log_probabilities[used].mean() == pytest.approx(metrics["eval_masked_loss"], rel=1e-4)
