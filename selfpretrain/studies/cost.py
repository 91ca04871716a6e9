"""A rough cost of a job, from its recipe alone: no data is read or downloaded."""

from dataclasses import dataclass

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Data, Pretrain
from selfpretrain.data.readers.files import expand
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS

BYTES_A_TOKEN = 4.3  # English, in BERT's vocabulary
USUAL_ROW, USUAL_VOCABULARY = 40, {"roberta": 50_265, None: 30_522}
# A guess at useful FLOP/s, from the paper's 3 GPU-days for ELECTRA-small and 6 for RoBERTa-base on V100s or A6000s.
# It assumes that every pretraining row was full, and that finetuning keeps the same pace.
NARROW_PACE, WIDE_PACE, WIDE_FROM = 4.6e12, 3.05e13, 512


@dataclass
class Cost:
    flops: float
    gpu_hours: float


def size_of(data: Data) -> tuple[float, float]:
    """Training rows, and the tokens in one of them."""
    fixed = KINDS[data.kind or "text"].tokens_a_row
    usual = fixed or USUAL_ROW
    try:
        if data.train_file:
            return max(1, sum(path.stat().st_size for path in expand(data.train_file)) / BYTES_A_TOKEN / usual), usual
    except InputError:
        pass  # not downloaded yet
    rows = (data.expected_rows or {}).get("train", 100_000)
    if data.expected_mib and not fixed:
        return rows, data.expected_mib * 2**20 / BYTES_A_TOKEN / rows
    return rows, usual


def flops_a_token(layers: int, width: int, inner: int, length: float) -> float:
    """Forward and backward: 6 for each weight, and attention's two products."""
    return layers * (6 * (4 * width**2 + 2 * width * inner) + 12 * width * length)


def estimate(recipe: Recipe, stage: str) -> Cost:
    """Finetuning is counted to its last epoch, though early stopping usually ends it sooner."""
    settings, encoder, data = recipe.stage(stage), recipe.encoder, recipe.data
    corpora = data.corpora if stage == "pretrain" else None
    tasks = [task for task in data.tasks or [data] if not corpora or task.name in corpora]
    most = recipe.finetune.max_train_samples if stage == "finetune" else None
    sizes = [
        (min(rows / (2 if task.half else 1), most or rows), tokens)
        for task in tasks
        for rows, tokens in [size_of(task)]
    ]
    epoch = sum(rows * tokens for rows, tokens in sizes)
    length = min(settings.max_seq_length, epoch / sum(rows for rows, _ in sizes))
    if isinstance(settings, Pretrain) and (settings.layout == "packed" or data.outside_size):
        length = settings.max_seq_length
    steps = settings.asked.max_steps
    tokens = steps * settings.batch_size * length if steps > 0 else settings.asked.num_train_epochs * epoch

    layers, width = encoder.num_hidden_layers or 12, encoder.hidden_size or 768
    flops = flops_a_token(layers, width, encoder.intermediate_size or 4 * width, length)
    if isinstance(settings, Pretrain):
        vocabulary = encoder.vocab_size or USUAL_VOCABULARY.get(encoder.model_type, USUAL_VOCABULARY[None])
        vocabulary = min(vocabulary, settings.sampled_vocabulary or vocabulary)
        flops += 6 * settings.mask_rate * vocabulary * (encoder.embedding_size or width)
        if settings.objective == "electra":
            published = settings.init == "published" and encoder.published_generator  # Google's is of full width
            narrow = width if published else settings.generator_hidden_size or width // 4
            flops += flops_a_token(settings.generator_layers or layers, narrow, 4 * narrow, length)
    return Cost(tokens * flops, tokens * flops / (WIDE_PACE if width >= WIDE_FROM else NARROW_PACE) / 3600)
