"""Finetune with nothing but the stock Trainer, as the example scripts of transformers do.

python benchmarks/stock.py FOLDER ENCODER --learning_rate 2e-4 ...

FOLDER holds rows.json, and the flags are Trainer's. The last line printed is JSON, with the validation predictions.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from datasets import Dataset

IGNORE = -100


def encode_texts(rows: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    return dict(tokenizer(rows["texts"], truncation=True, max_length=128), labels=rows["labels"])


def encode_words(rows: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    """Tokenize rows of words. A word's tag goes on its first token."""
    encoded, labels = tokenizer(rows["texts"], is_split_into_words=True), []
    for row, tags in enumerate(rows["labels"]):
        words = encoded.word_ids(row)
        labels.append([IGNORE if word in (None, words[at - 1]) else tags[word] for at, word in enumerate(words)])
    return dict(encoded, labels=labels)


def main(scratch: str) -> None:
    folder, encoder, *flags = sys.argv[1:]
    flags += ["--output_dir", scratch, "--save_strategy", "no", "--report_to", "none", "--disable_tqdm", "true"]
    [arguments] = transformers.HfArgumentParser(transformers.TrainingArguments).parse_args_into_dataclasses(flags)
    rows = json.loads(Path(folder, "rows.json").read_text())
    is_tagging = isinstance(rows["train"]["labels"][0], list)
    if is_tagging:
        kind, collator = transformers.AutoModelForTokenClassification, transformers.DataCollatorForTokenClassification
    else:
        kind, collator = transformers.AutoModelForSequenceClassification, transformers.DataCollatorWithPadding

    transformers.set_seed(arguments.seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    model = kind.from_pretrained(encoder, num_labels=int(np.hstack(rows["train"]["labels"]).max()) + 1)
    encode = encode_words if is_tagging else encode_texts
    train, validation = (Dataset.from_dict(encode(rows[split], tokenizer)) for split in ("train", "validation"))
    trainer = transformers.Trainer(model, arguments, collator(tokenizer), train)
    metrics = trainer.train().metrics

    predictions = []
    if arguments.do_eval:
        trainer.args.train_sampling_strategy = "random"  # or it would predict the rows out of order
        logits, labels, _ = trainer.predict(validation)
        predictions = logits.argmax(-1).tolist()
        if is_tagging:
            predictions = [row[tags != IGNORE].tolist() for row, tags in zip(logits.argmax(-1), labels, strict=True)]
    found = {"seconds": metrics["train_runtime"], "epochs": metrics["epoch"], "predictions": predictions}
    print("\n" + json.dumps(found))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
