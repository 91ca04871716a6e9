"""Finetune a tagger of named entities. Long sentences are read in windows, so every word is tagged and scored.

python run_ner.py --model_name_or_path google-bert/bert-base-cased --train_file train.conll --test_file test.conll
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

# This stops torch's idle threads from spinning. It works only if it comes before torch is imported.
import selfpretrain.thread_settings  # noqa: F401

# isort: split
from torch.nn import functional as F
from transformers import (
    AutoModelForTokenClassification,
    DataCollatorForTokenClassification,
    HfArgumentParser,
    TrainingArguments,
    set_seed,
)
from transformers.hf_argparser import HfArg

from selfpretrain.data.features import INPUTS
from selfpretrain.errors import exit_status
from selfpretrain.models.fast_encoder import use_fast_layers
from selfpretrain.models.tag_loss import ValidTagLoss
from selfpretrain.tasks import ner
from selfpretrain.training.evaluation import SplitPrediction
from selfpretrain.training.finetuning import FinetuningTrainer
from selfpretrain.training.finetuning_data import load_datasets, tokenize_datasets
from selfpretrain.training.heads import load_model, set_labels
from selfpretrain.training.initialization import config_for, tokenizer_for
from selfpretrain.training.runs.lifecycle import open_run
from selfpretrain.training.script_arguments import CommonDataArguments, CommonModelArguments, parse_recipe
from selfpretrain.training.trainer import Batch
from selfpretrain_runtime.encoding import IGNORE, Limits, Rows


@dataclass(kw_only=True)
class ModelArguments(CommonModelArguments):
    """Flags of the model and its loss.

    These fields have no default, and get their values from the recipe. To add a flag, write a field that has a
    default, such as `my_weight: float = 0.0`.
    """

    valid_tags: bool | None = HfArg(help="Allow only valid BIO sequences of tags. Unset, the checkpoint decides.")


@dataclass(kw_only=True)
class DataArguments(CommonDataArguments):
    """Flags of the data and its preprocessing."""

    doc_stride: int = HfArg(help="The number of tokens that neighbouring windows share.")


class TaggingTrainer(FinetuningTrainer):
    """A Trainer whose loss is a mean over words."""

    model_args: ModelArguments

    @cached_property
    def valid_tag_loss(self) -> ValidTagLoss:
        return ValidTagLoss(self.run.data.classes)

    def count_targets(self, batch: Batch) -> list[Any]:
        """Return the number of tagged words in one pass. `self.counts` adds these up over the global batch."""
        return [(batch["labels"] != IGNORE).sum()]

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return this pass's share of the mean loss over the global batch."""
        outputs = model(**{name: inputs[name] for name in INPUTS if name in inputs})
        logits, labels, smoothing = outputs.logits.float(), inputs["labels"], self.args.label_smoothing_factor
        if ner.decodes_valid_tags(self.model.config):  # the Trainer has put `valid_tags` into the config
            total = self.valid_tag_loss(logits, labels, smoothing)
        else:
            total = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum", label_smoothing=smoothing)
        [words] = self.counts(inputs, num_items_in_batch)  # of all passes and processes
        loss = total / words
        return (loss, outputs) if return_outputs else loss


def compute_metrics(prediction: SplitPrediction) -> dict[str, float]:
    """Return the precision, recall and F1 of whole entities, as seqeval counts them.

    For a metric of your own, `prediction.predictions` and `prediction.label_ids` are as in transformers.
    """
    return prediction.task_metrics


def main(argv: list[str] | None = None) -> dict[str, Any]:
    # 1. Arguments: the recipe, then the flags. `open_run` also reads the data, and locks the run's folder.
    parser = HfArgumentParser((ModelArguments, DataArguments, TrainingArguments), description=__doc__)
    with open_run("ner", __file__, parser, argv) as run:
        if run.finished:
            return run.result
        model_args, data_args, training_args = parse_recipe(parser, run)

        # 2. Tokenizer and model
        tokenizer = tokenizer_for(run, **ner.NER.tokenizer_options)
        config = config_for(run, tokenizer)
        set_labels(run, config)
        set_seed(training_args.seed)
        model = load_model(run, AutoModelForTokenClassification, config)
        use_fast_layers(model, model_args.fast_layers)

        # 3. Data: a DatasetDict with the columns `tokens` (the words) and `label` (their BIO tags)
        raw_datasets = load_datasets(run)
        tag_ids = run.data.class_ids

        def preprocess(examples: Rows) -> Rows:
            """Put each word's tag on its first token. The loss ignores the other tokens."""
            features = ner.encode(tokenizer, examples, Limits(data_args.max_seq_length, data_args.doc_stride))
            # `example` is each window's place in `examples`. `words` gives each word's first token the word's index,
            # and every other token IGNORE.
            features["labels"] = []
            for example, word_ids in zip(features["example"], features["words"], strict=True):
                tags = examples["label"][example]  # None in a test file without labels
                labels = [tag_ids.get(tags[word], IGNORE) if tags and word != IGNORE else IGNORE for word in word_ids]
                features["labels"].append(labels)
            return features

        tokenized_datasets = tokenize_datasets(run, raw_datasets, preprocess, tokenizer)

        # 4. Trainer
        trainer = TaggingTrainer(
            model=model,
            args=training_args,
            train_dataset=tokenized_datasets.get("train"),
            eval_dataset=tokenized_datasets.get("validation"),
            data_collator=DataCollatorForTokenClassification(tokenizer, padding=data_args.padding),
            processing_class=tokenizer,
            compute_metrics=compute_metrics,
            run=run,
            model_args=model_args,
        )

        # 5. Train. `finish` then scores the best checkpoint on the held-out splits, and saves it.
        if training_args.do_train:
            trainer.train(resume_from_checkpoint=run.last_checkpoint)
        return trainer.finish(tokenized_datasets)


if __name__ == "__main__":
    sys.exit(exit_status(main))
