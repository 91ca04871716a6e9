"""Give a run its tokenizer and its config and, for pretraining, its corpus and ELECTRA's generator."""

import copy
import logging
import math
from pathlib import Path
from typing import Any

from datasets import DatasetDict
from safetensors import safe_open
from transformers import ElectraForMaskedLM

from selfpretrain.data.corpus.sequences import Corpus, corpora_of, trained_vocabulary
from selfpretrain.data.vocabulary import check_unknown_share, space_before_words
from selfpretrain.errors import InputError
from selfpretrain.models.config_facts import longest_input, span_decoder_of
from selfpretrain.models.configs import apply_overrides, config_from_name
from selfpretrain.models.loading import (
    check_encoder,
    load_config,
    load_tokenizer,
    load_weights,
    new_config,
    set_dropout,
)
from selfpretrain.models.pooling_layer import drop_pooling_layer
from selfpretrain.models.sentence_encoders import drop_prompt, for_unspaced_words, pooling_and_prompt, with_prompt
from selfpretrain.models.suited_settings import is_for_whole_texts
from selfpretrain.training.runs.run import Run

log = logging.getLogger(__name__)

MUCH_LARGER = 4  # times the size, as layers times width, that a model part's settings were chosen for


def trains_on_whole_texts(run: Run) -> bool:
    """Return whether the run finetunes a head that reads a text as one. Only such a head uses pooling or a prompt."""
    return is_for_whole_texts(run.data) and run.stage == "finetune" and run.trains


def prompt_for(run: Run, checkpoint_prompt: str) -> str:
    """Return the prefix that every text gets, such as E5's `query: `."""
    return (run.recipe.finetune.text_prefix or checkpoint_prompt) if trains_on_whole_texts(run) else ""


def can_use_named_tokenizer(run: Run) -> bool:
    """Return whether `tokenizer_name` may stand in for a checkpoint that has no tokenizer.

    A model part's tokenizer fits the checkpoints that the part names, and not one that the user brings.
    """
    set_by_user = run.recipe.origins
    is_users_checkpoint = f"{run.stage}.model_name_or_path" in set_by_user
    is_users_tokenizer = "encoder.tokenizer_name" in set_by_user
    return bool(run.recipe.encoder.tokenizer_name) and (is_users_tokenizer or not is_users_checkpoint)


def find_tokenizer(run: Run, **options: Any) -> Any:
    """Return the checkpoint's tokenizer, or else the one that the recipe names, or else one trained on the corpus."""
    encoder = run.recipe.encoder
    if run.last_checkpoint:
        return load_tokenizer(run.last_checkpoint, **options)
    if run.start and not encoder.replace_tokenizer:
        try:
            return load_tokenizer(run.start, **options)
        except InputError:
            load_config(run.start)  # if the whole model is missing, report that instead
            if not can_use_named_tokenizer(run):
                raise
    return load_tokenizer(encoder.tokenizer_name or str(trained_vocabulary(encoder, run.data.corpus)), **options)


def tokenizer_for(run: Run, **options: Any) -> Any:
    """Return the run's tokenizer, checked against its text. `options` go to `AutoTokenizer.from_pretrained`."""
    tokenizer = find_tokenizer(run, **options)
    run.unknown_share = check_unknown_share(run.start or tokenizer.name_or_path, tokenizer, run.data)
    log.info("Unknown tokens stand for %.2f%% of the text.", 100 * run.unknown_share)
    # A model that is resumed, or only scored, must go on seeing what it was trained on.
    if run.last_checkpoint or not run.trains:
        return tokenizer
    if options.get("add_prefix_space"):  # a tagger, whose texts come split into words
        space_before_words(tokenizer)
        tokenizer = for_unspaced_words(tokenizer) if run.recipe.finetune.unspaced_words else tokenizer
    checkpoint_prompt = getattr(load_config(run.start), "text_prefix", "") if run.start else ""
    if checkpoint_prompt and not run.recipe.encoder.replace_tokenizer:
        drop_prompt(tokenizer)  # the checkpoint's tokenizer has that prefix built in
    prompt = prompt_for(run, checkpoint_prompt)
    return with_prompt(tokenizer, prompt) if prompt else tokenizer


def record_pooling_and_prompt(run: Run, config: Any) -> None:
    """Keep in the config what a sentence encoder declares. Only a whole-text head keeps a prompt and pooling."""
    if run.start and (declared := pooling_and_prompt(run.start, config)):
        config.sentence_encoder = declared
    checkpoint_prompt = getattr(config, "text_prefix", "")
    if checkpoint_prompt or prompt_for(run, checkpoint_prompt):
        config.text_prefix = prompt_for(run, checkpoint_prompt)
    if not trains_on_whole_texts(run) or run.recipe.finetune.pool_by_mean is False:
        drop_pooling_layer(config)


def find_config(run: Run, tokenizer: Any) -> Any:
    """Return the checkpoint's config. For random weights, build it from `config_name` or from the recipe's sizes."""
    encoder = run.recipe.encoder
    if run.start:
        return load_config(run.start)
    config = config_from_name(encoder, tokenizer) if encoder.config_name else new_config(encoder, tokenizer)
    config = apply_overrides(config, encoder.config_overrides)
    if not hasattr(config, "type_vocab_size"):  # it has no segment embeddings. The saved tokenizer must say so too.
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = ["input_ids", "attention_mask"]
    recipe_size = (encoder.num_hidden_layers or math.inf) * (encoder.hidden_size or math.inf)
    if config.num_hidden_layers * config.hidden_size > MUCH_LARGER * recipe_size:
        run.warn(
            f"The learning rate and the steps are those of the model part {run.recipe.parts.get('model')}, which is "
            "for a much smaller encoder. Name a part of this size with --model, such as small or roberta-base."
        )
    return config


def config_for(run: Run, tokenizer: Any) -> Any:
    """Return the model's config, and tell the tokenizer which inputs that model takes, and how long."""
    config = find_config(run, tokenizer)
    length, longest = run.settings.max_seq_length, longest_input(config)
    if run.trains:
        check_encoder(str(run.start or run.recipe.encoder.config_name), config)
        record_pooling_and_prompt(run, config)
    if length > longest:
        raise InputError(f"{run.stage}.max_seq_length is {length}, but the model takes {longest} at most.")
    if len(tokenizer) > config.vocab_size:
        raise InputError(f"{run.start} has {config.vocab_size:,} token ids, and its tokenizer {len(tokenizer):,}.")
    if getattr(config, "type_vocab_size", 2) < 2:
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
    # A stock pipeline then truncates as this run did.
    tokenizer.model_max_length = length if run.stage == "finetune" else longest
    if run.script == "qa" and not run.trains:
        config.span_decoder = span_decoder_of(config)  # a model that we did not train gets the default
    return set_dropout(config, run.settings)


def load_corpora(run: Run, tokenizer: Any) -> tuple[Corpus, Corpus | None]:
    """Return the tokenized training text and, if there is a validation split, its text too."""
    if missing := [name for name in ("cls", "sep", "mask", "pad") if getattr(tokenizer, f"{name}_token_id") is None]:
        raise InputError(f"The tokenizer {tokenizer.name_or_path} has no {missing[0]} token, which pretraining needs.")
    corpus, held_out = corpora_of(run.data, run.recipe, tokenizer)
    if not corpus.facts["tokens"]:
        raise InputError(f"{run.data.reports[0].source}: the tokenizer finds no tokens in its text.")
    log.info("Corpus: %s tokens in %s sequences.", f"{corpus.facts['tokens']:,}", f"{len(corpus):,}")
    return corpus, held_out


def load_pretraining_datasets(run: Run, tokenizer: Any) -> DatasetDict:
    """Return the splits `train` and perhaps `validation`, with the columns `input_ids` and `first_segment_length`."""
    corpora = zip(("train", "validation"), load_corpora(run, tokenizer), strict=True)
    return DatasetDict({name: corpus.as_dataset() for name, corpus in corpora if corpus})


def generator_in_checkpoint(folder: Path, config: Any) -> Any:
    """Return the generator whose weights a `checkpoint-N` holds beside the discriminator's, or None."""
    if not (file := folder / "model.safetensors").is_file():
        return None
    with safe_open(file, "pt") as stored:
        names = [name for name in stored.keys() if name.startswith("generator.")]
        weights = {name.removeprefix("generator."): stored.get_tensor(name) for name in names}
    if not (layers := [values for name, values in weights.items() if name.endswith("intermediate.dense.weight")]):
        return None

    generator_config = copy.deepcopy(config)
    generator_config.num_hidden_layers = len(layers)
    generator_config.intermediate_size, generator_config.hidden_size = layers[0].shape
    usual_heads = max(1, generator_config.hidden_size // 64)
    generator_config.num_attention_heads = getattr(config, "generator_attention_heads", usual_heads)
    generator = ElectraForMaskedLM(generator_config)
    # The embeddings are stored once, as the discriminator's, and ElectraPair ties them again.
    not_loaded = generator.load_state_dict(weights, strict=False).missing_keys
    if missing := [name for name in not_loaded if ".embeddings." not in name and name != "generator_lm_head.weight"]:
        raise InputError(f"{folder} lacks {len(missing)} of the generator's weights, such as {missing[0]}.")
    return generator


def load_generator(run: Run, checkpoint: str, config: Any, name: str | None) -> Any:
    """Return the generator that goes with an ELECTRA checkpoint, or the one called `name`.

    A published generator is a model of its own. Ours is in the run's `generator/`, or inside a `checkpoint-N`.
    """
    if config.model_type != "electra":
        raise InputError(f"{checkpoint} is a {config.model_type} model, which is for run_pretrain_mlm.py.")
    if not name and checkpoint == run.recipe.encoder.published:
        name = run.recipe.encoder.published_generator
    if not name and (generator := generator_in_checkpoint(Path(checkpoint), config)):
        return generator
    subfolder: dict[str, Any] = {} if name else {"subfolder": "generator"}
    try:
        generator_config = set_dropout(load_config(name or checkpoint, **subfolder), run.settings)
    except InputError as error:
        raise InputError(f"No generator for {checkpoint}; name one with --generator_name_or_path. {error}") from None
    embedding_shape = (generator_config.vocab_size, getattr(generator_config, "embedding_size", None))
    if embedding_shape != (config.vocab_size, config.embedding_size):
        raise InputError(
            f"generator_name_or_path: {name} cannot share the embeddings of {checkpoint}; their sizes differ."
        )
    return load_weights(ElectraForMaskedLM, name or checkpoint, generator_config, require_head=True, **subfolder)
