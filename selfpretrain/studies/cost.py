"""Estimate a job's cost from its recipe alone. No data is read or downloaded, so the estimate is rough."""

from dataclasses import dataclass

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Data, Pretrain
from selfpretrain.data.readers.files import expand
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS

BYTES_PER_TOKEN = 4.3  # of English, in BERT's vocabulary
# What is assumed where the recipe does not say.
DEFAULT_ROWS, DEFAULT_TOKENS_PER_ROW = 100_000, 40
ROBERTA_VOCAB_SIZE, BERT_VOCAB_SIZE = 50_265, 30_522
# A guess at useful FLOP/s, from the paper's 3 GPU-days for ELECTRA-small and 6 for RoBERTa-base on V100s or A6000s.
# It assumes that every pretraining row was full, and that finetuning runs at the same speed.
NARROW_FLOPS_PER_SECOND, WIDE_FLOPS_PER_SECOND = 4.6e12, 3.05e13  # from ELECTRA-small, and from RoBERTa-base
MIN_WIDE_HIDDEN_SIZE = 512


@dataclass
class Cost:
    flops: float
    gpu_hours: float


def data_size(data: Data) -> tuple[float, float]:
    """Estimate a data set's number of training rows, and the tokens in one row."""
    tokens_of_kind = KINDS[data.kind or "text"].tokens_a_row
    tokens = tokens_of_kind or DEFAULT_TOKENS_PER_ROW
    try:
        if data.train_file:
            file_bytes = sum(path.stat().st_size for path in expand(data.train_file))
            return max(1, file_bytes / BYTES_PER_TOKEN / tokens), tokens
    except InputError:
        pass  # not downloaded yet
    rows = (data.expected_rows or {}).get("train", DEFAULT_ROWS)
    if data.expected_mib and not tokens_of_kind:
        return rows, data.expected_mib * 2**20 / BYTES_PER_TOKEN / rows
    return rows, tokens


def epoch_size(recipe: Recipe, stage: str) -> tuple[float, float]:
    """Estimate the rows and the tokens in one epoch of a stage, over all of its tasks."""
    corpora = recipe.data.corpora if stage == "pretrain" else None
    max_rows = recipe.finetune.max_train_samples if stage == "finetune" else None
    total_rows = total_tokens = 0.0
    for task in recipe.data.tasks or [recipe.data]:
        if not corpora or task.name in corpora:
            rows, tokens_per_row = data_size(task)
            rows = min(rows / 2 if task.half else rows, max_rows or rows)
            total_rows += rows
            total_tokens += rows * tokens_per_row
    return total_rows, total_tokens


def flops_per_token(layers: int, width: int, intermediate: int, length: float) -> float:
    """Return an encoder's FLOPs for one token, forward and backward: 6 per weight, plus attention's two products."""
    return layers * (6 * (4 * width**2 + 2 * width * intermediate) + 12 * width * length)


def estimate(recipe: Recipe, stage: str) -> Cost:
    """Estimate the cost of a stage. Finetuning is counted to its last epoch, though it usually stops early."""
    settings, encoder = recipe.stage(stage), recipe.encoder
    epoch_rows, epoch_tokens = epoch_size(recipe, stage)
    length = min(settings.max_seq_length, epoch_tokens / epoch_rows)
    if isinstance(settings, Pretrain) and (settings.layout == "packed" or recipe.data.outside_size):
        length = settings.max_seq_length  # packed rows are full, and those of outside text are assumed to be
    steps = settings.trainer_settings.max_steps
    tokens = (
        steps * settings.batch_size * length if steps > 0 else settings.trainer_settings.num_train_epochs * epoch_tokens
    )

    layers, width = encoder.num_hidden_layers or 12, encoder.hidden_size or 768  # else BERT-base's
    flops = flops_per_token(layers, width, encoder.intermediate_size or 4 * width, length)
    if isinstance(settings, Pretrain):
        vocab_size = encoder.vocab_size or (ROBERTA_VOCAB_SIZE if encoder.model_type == "roberta" else BERT_VOCAB_SIZE)
        vocab_size = min(vocab_size, settings.sampled_vocabulary or vocab_size)
        flops += 6 * settings.mask_rate * vocab_size * (encoder.embedding_size or width)  # the masked tokens' logits
        if settings.objective == "electra":
            generator_width = settings.generator_hidden_size or width // 4
            if settings.init == "published" and encoder.published_generator:
                generator_width = width  # Google's generator is as wide as its discriminator
            flops += flops_per_token(settings.generator_layers or layers, generator_width, 4 * generator_width, length)
    speed = WIDE_FLOPS_PER_SECOND if width >= MIN_WIDE_HIDDEN_SIZE else NARROW_FLOPS_PER_SECOND
    return Cost(tokens * flops, tokens * flops / speed / 3600)
