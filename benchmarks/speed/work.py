"""The work that both sides are given. All text is WordNet's glosses, or words drawn from them."""

import json
import random
from pathlib import Path

import numpy as np

from selfpretrain.data.corpus.wordnet import glosses_file

ELECTRA_BATCH, ROBERTA_BATCH = (32, 128), (4, 512)
FINETUNING_ROWS, FINETUNING_BATCH = 1024, 32
CORPUS_MB = 200
BERT_TOKENIZER, ROBERTA_TOKENIZER = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"
GLOSSES, ROWS, CORPUS = "glosses.txt", "rows.jsonl", "corpus.txt"


def write_inputs(folder: Path, corpus: bool) -> None:
    rows = glosses_file().read_text(encoding="utf-8").splitlines()
    random.Random(0).shuffle(rows)
    texts = [json.loads(row)["text"] for row in rows]
    (folder / GLOSSES).write_text("\n".join(texts[:20_000]), encoding="utf-8")
    (folder / ROWS).write_text("\n".join(rows[: scaled(FINETUNING_ROWS)]), encoding="utf-8")
    if corpus:
        words, dice = np.array(" ".join(texts).split(), dtype=object), np.random.default_rng(0)
        with (folder / CORPUS).open("w", encoding="utf-8") as file:
            while file.tell() < CORPUS_MB * 1e6:
                file.writelines(" ".join(row) + ".\n" for row in dice.choice(words, (1000, 40)).tolist())


def scaled(steps: int) -> int:
    """A GPU needs many more steps to be timed."""
    import torch

    return steps * (30 if torch.cuda.is_available() else 1)


def electra_flops() -> float:
    """Matrix multiplication for one token of an ELECTRA-small step, with logits at the 19 masked positions of 128."""
    length = ELECTRA_BATCH[1]
    layers = sum(12 * (12 * width**2 + 2 * length * width) for width in (256, 64))
    return 6 * (layers + 128 * (256 + 64) + 256**2 + 19 / length * 128 * (64 + 30_522))
