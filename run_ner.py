"""Finetune a tagger of named entities. Long sentences are read in windows, so every word is tagged and scored.

python run_ner.py --model_name_or_path google-bert/bert-base-cased --train_file train.conll --test_file test.conll
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import selfpretrain.thread_settings  # noqa: F401

# isort: split
from torch.nn import functional as F
from transformers import AutoModelForTokenClassification, DataCollatorForTokenClassification, set_seed

from selfpretrain.config.schema import Finetune
from selfpretrain.data.features import INPUTS
from selfpretrain.errors import exit_status
from selfpretrain.models.fast_encoder import tune_encoder
from selfpretrain.models.tag_loss import ValidTagLoss
from selfpretrain.tasks import ner
from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.initialization import config_for, tokenizer_for
from selfpretrain.training.preparation import encode_task, load_model, name_classes
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import IGNORE, Limits, Rows


@dataclass
class Keys:
    """Your own flags, such as `outside_weight: float = 1.0`. Read them as `run.extra.outside_weight`."""


class TaggingTrainer(FinetuningTrainer):
    @cached_property
    def valid_tag_loss(self) -> ValidTagLoss:
        return ValidTagLoss(self.run.data.classes)

    def count_targets(self, batch: Batch) -> list[Any]:
        """The loss is a mean over words, not over rows."""
        return [(batch["labels"] != IGNORE).sum()]

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        outputs = model(**{name: inputs[name] for name in INPUTS if name in inputs})
        logits, labels, smoothing = outputs.logits.float(), inputs["labels"], self.args.label_smoothing_factor
        if ner.decodes_valid_tags(self.model.config):
            total = self.valid_tag_loss(logits, labels, smoothing)
        else:
            total = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum", label_smoothing=smoothing)
        [words] = self.counts(inputs, num_items_in_batch)
        return (total / words, outputs) if return_outputs else total / words


def main(argv: list[str] | None = None) -> dict[str, Any]:
    with open_run("ner", argv, Finetune, extra=Keys) as run:
        if run.finished:
            return run.result
        settings, task = run.settings, run.data
        tokenizer = tokenizer_for(run, **ner.NER.tokenizer_options)
        config = config_for(run, tokenizer)
        name_classes(run, task, config, head="TokenClassification")

        set_seed(run.args.seed)
        model = load_model(run, AutoModelForTokenClassification, config)
        tune_encoder(model, settings.fast_layers)

        def encode(batch: Rows) -> Rows:
            """A word's tag sits on its first token."""
            rows = ner.encode(tokenizer, batch, Limits(settings.max_seq_length, settings.doc_stride))
            ids = [[task.class_ids.get(tag, IGNORE) for tag in tags or []] for tags in batch["label"]]
            rows["labels"] = [
                [ids[example][word] if word != IGNORE and ids[example] else IGNORE for word in words]
                for example, words in zip(rows["example"], rows["words"], strict=True)
            ]
            return rows

        features = encode_task(run, run.data, encode, tokenizer)
        collator = DataCollatorForTokenClassification(tokenizer)
        trainer = TaggingTrainer(run, model, features, data_collator=collator, processing_class=tokenizer)
        if run.does("train"):
            trainer.train(resume_from_checkpoint=run.checkpoint)
        return trainer.finish()


if __name__ == "__main__":
    sys.exit(exit_status(main))
