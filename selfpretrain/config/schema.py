"""The sections of a recipe, their keys and their types.

Their values stand in recipes/defaults.yaml and the parts. docs/recipes.md and docs/data.md say what most keys mean.
The others are in method.md (small models), tasks.md (kinds of task, published encoders) and performance.md.
"""

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal

from annotated_types import Interval

from selfpretrain.config.scripts import Kind, Objective

Count = Annotated[int, Interval(ge=1)]
Whole = Annotated[int, Interval(ge=0)]
Amount = Annotated[float, Interval(ge=0)]
Seed = Annotated[int, Interval(ge=0, le=2**32 - 1)]
Dropout = Annotated[float, Interval(ge=0, le=0.99)]
Decay = Annotated[float, Interval(ge=0.01, le=1)]
Metric = Literal["accuracy", "macro_f1", "matthews", "pearson", "spearman", "micro_auc", "f1", "exact_match"]
Device = Literal["cpu", "cuda", "mps"]
FileFormat = Literal["delimited", "json", "jsonl", "fasttext", "conll", "text"]


@dataclass
class Encoder:
    """The architecture and the vocabulary of a model with random weights, and its published counterparts."""

    config_name: str | None = None
    config_overrides: str | None = None
    model_type: Literal["electra", "roberta", "bert"] | None = None
    num_hidden_layers: Count | None = None
    hidden_size: Count | None = None
    num_attention_heads: Count | None = None
    intermediate_size: Count | None = None
    embedding_size: Count | None = None
    max_position_embeddings: int | None = None
    type_vocab_size: Count | None = None
    layer_norm_eps: float | None = None
    tokenizer_name: str | None = None
    vocabulary: Literal["wordpiece", "bpe"] | None = None
    vocab_size: Count | None = None
    min_piece_count: Count | None = None
    lowercase: bool | None = None
    single_characters: bool | None = None
    wired_heads: bool | None = None
    window_heads: bool | None = None
    published: str | None = None
    published_generator: str | None = None
    replace_tokenizer: bool | None = None
    released_prefix: str | None = None


@dataclass
class Data:
    """Where the rows are, how they are read, and how they are split."""

    name: str | None = None
    kind: Kind | None = None
    metric: Metric | None = None
    released_name: str | None = None
    dataset_name: str | None = None
    dataset_config_name: str | None = None
    dataset_revision: str | None = None
    dataset_folder: str | None = None
    train_split: str | None = None
    validation_split: str | None = None
    test_split: str | None = None
    extra_test_split: str | None = None
    train_file: list[str] | None = None
    validation_file: list[str] | None = None
    test_file: list[str] | None = None
    extra_test_file: list[str] | None = None
    test_label_file: str | None = None
    unlabeled_file: list[str] | None = None
    outside_file: list[str] | None = None
    outside_size: Literal["task", "all"] | None = None
    max_corpus_mb: Annotated[float, Interval(ge=1e-6)] | None = None
    download: str | None = None
    expected_rows: dict[str, int] | None = None
    expected_mib: float | None = None
    column_names: list[str] | None = None
    skip_documents: str | None = None
    text_column_names: list[str] | None = None
    label_column_name: list[str] | None = None
    group_column_name: str | None = None
    feature_column_names: list[str] | None = None
    time_column_name: str | None = None
    weight_column_name: str | None = None
    day_first: bool | None = None
    labels: list[str] | None = None
    rename: list[str] | None = None
    validation_size: Amount | None = None
    test_size: Amount | None = None
    split_seed: Seed = 0
    stratify: bool | None = None
    group_pieces: bool | None = None
    group_near_copies: bool | None = None
    unseen_only: bool | None = None
    sides_file: str | None = None
    half: Literal["a", "b"] | None = None
    max_bad_share: Annotated[float, Interval(ge=0, le=1)] = 0.05
    file_format: FileFormat | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quoting: Literal["csv", "raw"] | None = None
    header: bool | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    label_delimiter: str | None = None
    offsets: Literal["characters", "utf-16"] | None = None
    learn_word_rules: bool | None = None
    missing_labels: Literal["absent", "unknown"] | None = None
    exact_labels: bool | None = None
    choice_answers: Literal["from_0", "from_1", "text"] | None = None
    tasks: "list[Data] | None" = None
    corpora: list[str] | None = None
    equal_corpora: bool | None = None


@dataclass
class TrainerSettings:
    """The TrainingArguments fields that the package reads itself, often before transformers is imported."""

    output_dir: str | None = None
    seed: int = 42
    learning_rate: float = 5e-5
    max_steps: int = 0
    num_train_epochs: float = 3
    optim: str | None = None
    eval_strategy: str = "no"
    eval_steps: float | None = None
    logging_steps: float = 500
    metric_for_best_model: str = ""
    save_total_limit: int | None = None
    resume_from_checkpoint: str | None = None
    do_train: bool | None = None
    do_eval: bool | None = None
    do_predict: bool | None = None
    per_device_train_batch_size: int | None = None
    per_device_eval_batch_size: int | None = None
    gradient_accumulation_steps: int | None = None
    dataloader_num_workers: int | None = None
    use_cpu: bool = False
    bf16: bool | None = None
    fp16: bool = False
    deepspeed: str | dict[str, Any] | None = None
    disable_tqdm: bool = False
    report_to: str | list[str] | None = None
    push_to_hub: bool = False
    hub_model_id: str | None = None
    hub_private_repo: bool | None = None
    hub_revision: str | None = None
    hub_token: str | None = None
    hub_strategy: str = "checkpoint"


@dataclass(kw_only=True)
class Stage:
    """The keys that the sections `pretrain` and `finetune` share."""

    batch_size: Count
    max_seq_length: Annotated[int, Interval(ge=8)]
    model_name_or_path: str | None = None
    dropout: Dropout | None = None
    attention_dropout: Dropout | None = None
    decay_during_warmup: bool | None = None
    decay_all_parameters: bool | None = None
    head_rate_factor: Amount | None = None
    head_warmup_steps: Whole | None = None
    pad_to_max_length: bool | None = None
    preprocessing_num_workers: Count | None = None
    fast_layers: bool = True
    tune_allocator: bool = True
    device: Device | None = None
    threads: Count | None = None
    link: str | None = None
    variant: str | None = None
    revised_ends: list[int] | None = None
    extra: dict[str, Any] | None = None  # an edited script's own keys, as text: only that script knows their types
    trainer: dict[str, Any] = field(default_factory=dict)  # the stage's TrainingArguments fields

    @property
    def trainer_settings(self) -> TrainerSettings:
        """The entries of `trainer`, as attributes with types and defaults."""
        given = {key.name: self.trainer.get(key.name) for key in fields(TrainerSettings)}
        return TrainerSettings(**{key: value for key, value in given.items() if value is not None})

    @property
    def requested_device(self) -> Device | None:
        return self.device or ("cpu" if self.trainer_settings.use_cpu else None)


@dataclass(kw_only=True)
class Pretrain(Stage):
    init: Literal["random", "published", "none"]
    layout: Literal["packed", "examples"]
    mask_rate: Annotated[float, Interval(ge=0.01, le=0.9)]
    discriminator_weight: Amount
    objective: Objective | None = None
    generator_hidden_size: Count | None = None
    generator_layers: Count | None = None
    count_embeddings: Amount | None = None
    sampled_vocabulary: Whole | None = None
    gist_weight: Amount | None = None
    overlap_weight: Amount | None = None
    cloze_weight: Amount | None = None
    extended_at: list[int] | None = None
    stop_on_collapse: bool | None = None
    sentence_order: Literal["shuffled", "tfidf"] | None = None
    generator_name_or_path: str | None = None
    fast_loss: bool = True
    word_cache: bool | None = None


@dataclass(kw_only=True)
class Finetune(Stage):
    init: Literal["pretrained", "random", "published", "released"]
    doc_stride: Whole
    n_best_size: Count
    max_answer_length: Count
    null_score_diff_threshold: float
    mixing: Literal["sequential", "alternating", "proportional"]
    version_2_with_negative: bool | None = None
    windows: bool | None = None
    valid_tags: bool | None = None
    spelling: bool | None = None
    position_shift: Whole | None = None
    train_on_ends: bool | None = None
    class_weights: bool | None = None
    linear_head: bool | None = None
    head_mapping: list[float] | None = None
    prior_bias: bool | None = None
    hurry: bool | None = None
    freeze_words: bool | None = None
    unspaced_words: bool | None = None
    pool_by_mean: bool | None = None
    text_prefix: str | None = None
    layer_decay: Decay | None = None
    random_layer_decay: Decay | None = None
    layer_decay_steps: Count | None = None
    embedding_noise: Amount | None = None
    swap_pairs: bool | None = None
    label_scale: Annotated[float, Interval(ge=1e-9)] | None = None
    learning_rates: list[float] | None = None
    epoch_counts: list[Annotated[float, Interval(ge=0.01)]] | None = None
    soft_targets: str | None = None
    pretrained: str | None = None
    patience: Count | None = None
    max_train_samples: Count | None = None
    max_eval_samples: Count | None = None


@dataclass
class Fit:
    """The section `fit`: what a user may decide about its steps. The planner decides whatever is left unset."""

    extra_seeds: Whole | None = None
    reader_steps: Whole | None = None
    student_rows: Whole | None = None
    published_encoder: str | None = None  # what `--published` names
    classes: list[str] | None = None
    own_networks: bool | None = None
    validation_rows: Count | None = None
    published_length: Count | None = None
    published_finetunes: bool | None = None
    published_seeds: Whole | None = None
    published_student_rows: Whole | None = None
    frozen_steps: Whole | None = None
    tapt_steps: Whole | None = None
    tapt_run: str | None = None
    against: str | None = None


# The stored recipes of earlier releases may hold these keys, which are skipped.
RETIRED_KEYS = [
    f"fit.{key}" for key in "longer_ends student_ends published_hurry published_ends published_student_ends".split()
]
SECTIONS: dict[str, type] = {"encoder": Encoder, "data": Data, "pretrain": Pretrain, "finetune": Finetune, "fit": Fit}
STAGES = ("pretrain", "finetune")
PARTS = ("model", "task", "arm")
FILE_KEYS = ("train_file", "validation_file", "test_file", "extra_test_file", "unlabeled_file", "outside_file")
HUB_PREFIX = "hf://"
