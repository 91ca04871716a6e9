"""What a checkpoint's config says about it: its kind of task, its classes, and how much text it reads."""

from typing import Any

from selfpretrain.config.scripts import Kind
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.kind import TAGS, TaskKind
from selfpretrain.tasks.tables.tags import in_bio
from selfpretrain_runtime.encoding import Limits
from selfpretrain_runtime.kinds.decoder import Decoder

FROM_ELSEWHERE = {"from_elsewhere": True}  # stands in for `config.selfpretrain` in a model that we did not train
DEFAULT_DOC_STRIDE = 128  # tokens that two windows share, for a model that we did not train


class NoHead(InputError):
    """The checkpoint loads, but has no head that `predict` can use."""


def kind_of(name: str, config: Any) -> TaskKind:
    """Return the kind of task that a checkpoint's head solves. Raise NoHead if there is none."""
    classes = config.architectures or []
    matching = [kind for kind in KINDS.values() if any(class_name.endswith(kind.head) for class_name in classes)]
    trained_for = getattr(config, "selfpretrain", {}).get("kind")
    if trained_for and not matching:
        raise NoHead(
            f"{name} has a model class that only its training script defines. Run that script with --do_predict."
        )
    if not matching:
        raise NoHead(f"{name} has no head that predicts labels. Finetune it first.")
    if trained_for == "multitask":
        raise NoHead(f"{name} holds several tasks. Name one of the models in its tasks folder.")
    if not matching[0].columns:  # a sequence classifier, whose head several kinds share
        return KINDS[kind_of_classifier(config)]
    return next((kind for kind in matching if kind.name == trained_for), matching[0])


def limits_of(tokenizer: Any, config: Any) -> Limits:
    """Return a checkpoint's maximum input length, and how it splits longer texts into windows."""
    trained = getattr(config, "selfpretrain", {})
    length = min(tokenizer.model_max_length, longest_input(config))
    return Limits(length, trained.get("doc_stride", DEFAULT_DOC_STRIDE), trained.get("windows"))


def row_names(config: Any) -> list[str]:
    """Return the class names in the order of the head's outputs."""
    return [config.id2label[index] for index in sorted(config.id2label)]


def span_decoder_of(config: Any) -> dict[str, Any]:
    """Return the settings that decode answer spans. A model that we did not train is allowed to find no answer."""
    return dict(getattr(config, "span_decoder", {"null_score_diff_threshold": 0.0}))


def decoder_of(config: Any, kind: TaskKind) -> Decoder:
    """Return the Decoder that turns this model's logits into predictions."""
    trained = getattr(config, "selfpretrain", FROM_ELSEWHERE)
    classes, scheme = row_names(config), None
    if kind.head == TAGS and trained.get("from_elsewhere"):  # our own taggers always learn BIO tags
        classes, scheme = in_bio(classes)
    return kind.decoder.of(trained | {"classes": classes, "scheme": scheme, "span_decoder": span_decoder_of(config)})


def kind_of_classifier(config: Any) -> Kind:
    """Tell from a sequence classifier's config whether it is for classes, several labels or regression."""
    if config.problem_type == "multi_label_classification":
        return "multilabel"
    return "regression" if config.num_labels == 1 else "classification"


def longest_input(config: Any) -> int:
    """Return the most tokens that a model can read. RoBERTa's positions start after its padding id."""
    is_like_roberta = "roberta" in config.model_type or config.model_type in ("camembert", "mpnet")
    unused = config.pad_token_id + 1 if is_like_roberta else 0
    return int(getattr(config, "max_position_embeddings", 10**9)) - unused
