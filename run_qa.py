"""Finetune for extractive question answering, over passages of any length, with or without unanswerable questions.

python run_qa.py --model_name_or_path FacebookAI/roberta-base --train_file train.json --test_file dev.json
"""

import dataclasses
import sys
from dataclasses import dataclass
from typing import Any

import selfpretrain.thread_settings  # noqa: F401

# isort: split
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForQuestionAnswering, DataCollatorWithPadding, set_seed

from selfpretrain.config.schema import Finetune
from selfpretrain.data.features import INPUTS
from selfpretrain.errors import exit_status
from selfpretrain.models.fast_encoder import tune_encoder
from selfpretrain.tasks import qa
from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.initialization import config_for, tokenizer_for
from selfpretrain.training.preparation import encode_task, load_model
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.runs.run import Run
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import Limits, Rows
from selfpretrain_runtime.kinds.answers import SpanDecoder


@dataclass
class Keys:
    """Your own flags, such as `end_weight: float = 1.0`. Read them as `run.extra.end_weight`."""


def span_logits(outputs: Any, batch: Batch) -> Tensor:
    """[rows, length, 2]: each token as the start, and as the end, of the answer. Padding cannot be either."""
    logits = torch.stack([outputs.start_logits, outputs.end_logits], -1).float()
    return logits.masked_fill(batch["attention_mask"].to(logits.device)[..., None] == 0, float("-inf"))


class SpanTrainer(FinetuningTrainer):
    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The mean of the start and end losses. The stock loss lets padding compete, so it depends on the batch."""
        outputs = model(**{name: inputs[name] for name in INPUTS if name in inputs})
        truth = torch.stack([inputs["start_positions"], inputs["end_positions"]], -1)
        # Summed afterwards: on CUDA, torch's own sum over 3-D logits is refused under --full_determinism.
        losses = F.cross_entropy(span_logits(outputs, inputs), truth, reduction="none")
        [rows] = self.counts(inputs, num_items_in_batch)
        loss = losses.sum() / 2 / rows
        return (loss, outputs) if return_outputs else loss

    def logits_of(self, batch: Batch) -> Tensor:
        return span_logits(self.infer(**batch), batch)


def span_decoder(run: Run[Finetune], config: Any) -> SpanDecoder:
    """The model may give no answer if it was trained so, or if some of the questions have none."""
    settings, may_abstain = run.settings, run.settings.version_2_with_negative
    if may_abstain is None:
        may_abstain = getattr(config, "span_decoder", {}).get("null_score_diff_threshold") is not None
        may_abstain |= any(label and not label["text"] for label in next(iter(run.data.splits.values())).labels)
    threshold = settings.null_score_diff_threshold if may_abstain else None
    return SpanDecoder(settings.n_best_size, settings.max_answer_length, threshold)


def main(argv: list[str] | None = None) -> dict[str, Any]:
    with open_run("qa", argv, Finetune, extra=Keys) as run:
        if run.finished:
            return run.result
        settings, tokenizer = run.settings, tokenizer_for(run)
        config = config_for(run, tokenizer)
        config.num_labels = 2
        config.span_decoder = dataclasses.asdict(span_decoder(run, config))  # scoring and `predict` read it there

        set_seed(run.args.seed)
        model = load_model(run, AutoModelForQuestionAnswering, config)
        tune_encoder(model, settings.fast_layers)

        def encode(batch: Rows) -> Rows:
            rows = qa.encode(tokenizer, batch, Limits(settings.max_seq_length, settings.doc_stride))
            answers = [batch["label"][example] for example in rows["example"]]
            spans = list(map(qa.answer_positions, rows["first"], rows["starts"], rows["ends"], answers))
            return rows | {"start_positions": [span[0] for span in spans], "end_positions": [span[1] for span in spans]}

        features = encode_task(run, run.data, encode, tokenizer)
        collator = DataCollatorWithPadding(tokenizer)
        trainer = SpanTrainer(run, model, features, data_collator=collator, processing_class=tokenizer)
        if run.does("train"):
            trainer.train(resume_from_checkpoint=run.checkpoint)
        return trainer.finish()


if __name__ == "__main__":
    sys.exit(exit_status(main))
