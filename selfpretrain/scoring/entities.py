"""Word tags from window logits, and entity F1 with seqeval."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import datasets
import numpy as np
from scipy.special import softmax
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities

from selfpretrain.scoring.metrics import LocalMetric
from selfpretrain.scoring.scored_split import LITTLE_F1, Scored
from selfpretrain.scoring.tag_paths import valid_paths
from selfpretrain.scoring.words import locate


class Entities(LocalMetric):
    """Precision, recall and F1 of whole entities, and the F1 of each type."""

    columns = dict.fromkeys(("predictions", "references"), datasets.List(datasets.Value("string")))

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        if all(tag == "O" for tags in (*predictions, *references) for tag in tags):
            return {"f1": 0.0, "precision": 0.0, "recall": 0.0}
        report = classification_report(references, predictions, output_dict=True, zero_division=0)
        overall = report["micro avg"]
        by_type = {f"f1/{name}": row["f1-score"] for name, row in report.items() if not name.endswith(" avg")}
        return {"f1": overall["f1-score"], "precision": overall["precision"], "recall": overall["recall"], **by_type}


def word_logits(
    windows: Iterable[dict[str, Any]], logits: list[np.ndarray], sizes: list[int], classes: list[str]
) -> list[np.ndarray]:
    """One array a sentence. A word of which the tokenizer keeps nothing, such as a zero-width space, is outside."""
    outside = np.array([10.0 * (name == "O") for name in classes], np.float32)
    sentences = [np.tile(outside, (size, 1)) for size in sizes]
    for window, values in zip(windows, logits, strict=True):
        words = np.array(window["words"])
        places = np.flatnonzero(words >= 0)
        sentences[window["example"]][words[places]] = values[places]
    return sentences


def entity_set(label: list[Any]) -> set[tuple[Any, ...]]:
    """Each entity as its type, start and end: in words if `label` holds tags, and in characters if it holds spans."""
    if all(isinstance(item, dict) for item in label):
        return {(span["label"], span["start"], span["end"]) for span in label}
    return {(name, first, last + 1) for name, first, last in get_entities(label)}


def entity_scores(labels: list[list[Any]], predictions: list[list[Any]]) -> dict[str, float]:
    """What `Entities` gives, but also for spans that no tags can express."""
    true, given, right = Counter[str](), Counter[str](), Counter[str]()
    for wanted, found in zip(map(entity_set, labels), map(entity_set, predictions), strict=True):
        for counter, entities in ((true, wanted), (given, found), (right, wanted & found)):
            counter.update(name for name, *_ in entities)
    return {
        "f1": 2 * right.total() / max(1, true.total() + given.total()),
        "precision": right.total() / max(1, given.total()),
        "recall": right.total() / max(1, true.total()),
    } | {f"f1/{name}": 2 * right[name] / (true[name] + given[name]) for name in sorted(true | given)}


def character_spans(text: str, words: list[str], tagged: dict[str, Any]) -> list[dict[str, Any]]:
    """An entity is as probable as its least sure word."""
    bounds, spans = locate(words, text), []
    for name, first, last in get_entities(tagged["prediction"]):
        start, end, probability = bounds[first][0], bounds[last][1], min(tagged["probability"][first : last + 1])
        spans.append({"start": start, "end": end, "label": name, "text": text[start:end], "probability": probability})
    return spans


def tag_rows(sentences: list[np.ndarray], classes: list[str], only_valid: bool, offset: float) -> list[dict[str, Any]]:
    offsets = np.array([offset * (name == "O") for name in classes], np.float32)
    scores = [logits + offsets for logits in sentences]
    paths = valid_paths(scores, classes) if only_valid else [own.argmax(1) for own in scores]
    return [
        {
            "prediction": [classes[index] for index in path],
            "probability": softmax(logits, 1)[np.arange(len(path)), path].tolist(),
        }
        for logits, path in zip(sentences, paths, strict=True)
    ]


def score_tags(
    sentences: list[np.ndarray],
    labels: list[list[str] | None],
    classes: list[str],
    only_valid: bool = False,
    examples: Iterable[dict[str, Any]] = (),
    outside_offset: float = 0,
) -> Scored:
    """Those `examples` that were cut from a raw text get character spans, and are scored by them."""
    arrays = {"logits": np.concatenate(sentences), "lengths": np.array([len(logits) for logits in sentences])}
    scored, spans = Scored({}, tag_rows(sentences, classes, only_valid, outside_offset), arrays), []
    for row, example, tags in zip(scored.predictions, examples, labels, strict=False):
        if example.get("raw"):
            row["entities"] = character_spans(example["raw"], example["tokens"], row)
            spans += [(example["entities"], row["entities"])] if tags else []
    if pairs := [(row["prediction"], tags) for row, tags in zip(scored.predictions, labels, strict=True) if tags]:
        predicted, truth = map(list, zip(*pairs, strict=True))
        if len(spans) == len(pairs):
            scored.metrics = entity_scores(*map(list, zip(*spans, strict=True)))
        else:
            scored.metrics = Entities.score(predicted, truth)
        scored.constant = (
            len({tag for tags in predicted for tag in tags}) == 1 < len({tag for tags in truth for tag in tags})
        )
        scored.near_chance = scored.metrics["f1"] < LITTLE_F1 and any(tag != "O" for tags in truth for tag in tags)
    return scored
