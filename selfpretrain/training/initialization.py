"""What a run starts from: its tokenizer, its architecture and, for pretraining, its corpus."""

import copy
import logging
from pathlib import Path
from typing import Any

from safetensors import safe_open
from transformers import ElectraForMaskedLM

from selfpretrain.config.scripts import stage_of
from selfpretrain.data.corpus.sequences import Corpus, corpora_of, trained_vocabulary
from selfpretrain.data.vocabulary import check_unknown_share, space_before_words
from selfpretrain.errors import InputError
from selfpretrain.models.loading import (
    check_encoder,
    load_config,
    load_tokenizer,
    load_weights,
    longest_input,
    new_config,
    set_dropout,
    span_decoder_of,
)
from selfpretrain.models.sentence_encoders import (
    drop_pooling_layer,
    drop_prompt,
    for_unspaced_words,
    pooling_and_prompt,
    with_prompt,
)
from selfpretrain.models.suited_settings import is_for_whole_texts
from selfpretrain.training.runs.run import Run

log = logging.getLogger(__name__)


def trains_on_whole_texts(run: Run) -> bool:
    """A pooling and a prompt are for these alone."""
    return is_for_whole_texts(run.data) and stage_of(run.script) == "finetune" and run.trains


def prompt_for(run: Run, inherited: str) -> str:
    return (run.recipe.finetune.text_prefix or inherited) if trains_on_whole_texts(run) else ""


def tokenizer_for(run: Run, **options: Any) -> Any:
    tokenizer = find_tokenizer(run, **options)
    run.unknown_share = check_unknown_share(run.start or tokenizer.name_or_path, tokenizer, run.data)
    log.info("Unknown tokens stand for %.2f%% of the text.", 100 * run.unknown_share)
    # A model that is resumed, or only scored, must go on seeing what it was trained on.
    if run.checkpoint or not run.trains:
        return tokenizer
    if options.get("add_prefix_space"):
        space_before_words(tokenizer)
        tokenizer = for_unspaced_words(tokenizer) if run.recipe.finetune.unspaced_words else tokenizer
    inherited = getattr(load_config(run.start), "text_prefix", "") if run.start else ""
    if inherited and not run.recipe.encoder.replace_tokenizer:
        drop_prompt(tokenizer)
    prompt = prompt_for(run, inherited)
    return with_prompt(tokenizer, prompt) if prompt else tokenizer


def keep_conventions(run: Run, config: Any) -> None:
    """What a sentence encoder declares is passed on. A classifier's pooling and prompt stay only where they fit."""
    if run.start and (declared := pooling_and_prompt(run.start, config)):
        config.sentence_encoder = declared
    inherited = getattr(config, "text_prefix", "")
    if inherited or prompt_for(run, inherited):
        config.text_prefix = prompt_for(run, inherited)
    if not trains_on_whole_texts(run) or run.recipe.finetune.pool_by_mean is False:
        drop_pooling_layer(config)


def has_tokenizer_for_start(run: Run) -> bool:
    """A model part's tokenizer fits the checkpoints that the part names, and not one that the user brings."""
    given, stage = run.recipe.origins, stage_of(run.script)
    is_the_users = f"{stage}.model_name_or_path" in given
    return bool(run.recipe.encoder.tokenizer_name) and ("encoder.tokenizer_name" in given or not is_the_users)


def find_tokenizer(run: Run, **options: Any) -> Any:
    """The starting checkpoint's, the recipe's named one, or one trained on the corpus."""
    encoder = run.recipe.encoder
    if run.checkpoint:
        return load_tokenizer(run.checkpoint, **options)
    if run.start and not encoder.replace_tokenizer:
        try:
            return load_tokenizer(run.start, **options)
        except InputError:
            load_config(run.start)  # a missing model is the real fault
            if not has_tokenizer_for_start(run):
                raise
    return load_tokenizer(encoder.tokenizer_name or str(trained_vocabulary(encoder, run.data.corpus)), **options)


def config_for(run: Run, tokenizer: Any) -> Any:
    """Also tells the tokenizer what inputs the model takes."""
    config = load_config(run.start) if run.start else new_config(run.recipe.encoder, tokenizer)
    stage, length, longest = stage_of(run.script), run.settings.max_seq_length, longest_input(config)
    if run.trains:
        check_encoder(str(run.start), config)
        keep_conventions(run, config)
    if length > longest:
        raise InputError(f"{stage}.max_seq_length is {length}, but the model takes {longest} at most.")
    if len(tokenizer) > config.vocab_size:
        raise InputError(f"{run.start} has {config.vocab_size:,} token ids, and its tokenizer {len(tokenizer):,}.")
    if getattr(config, "type_vocab_size", 2) < 2:
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokenizer.model_max_length = length if stage == "finetune" else longest  # stock pipelines then cut as this run did
    if run.script == "qa" and not run.does("train"):
        config.span_decoder = span_decoder_of(config)
    return set_dropout(config, run.settings)


def load_corpora(run: Run, tokenizer: Any) -> tuple[Corpus, Corpus | None]:
    if lacking := [role for role in ("cls", "sep", "mask", "pad") if getattr(tokenizer, f"{role}_token_id") is None]:
        raise InputError(f"The tokenizer {tokenizer.name_or_path} has no {lacking[0]} token, which pretraining needs.")
    corpus, held_out = corpora_of(run.data, run.recipe, tokenizer)
    if not corpus.facts["tokens"]:
        raise InputError(f"{run.data.reports[0].source}: the tokenizer finds no tokens in its text.")
    log.info("Corpus: %s tokens in %s sequences.", f"{corpus.facts['tokens']:,}", f"{len(corpus):,}")
    return corpus, held_out


def generator_in_checkpoint(folder: Path, config: Any) -> Any:
    """Return the generator whose weights a `checkpoint-N` holds beside the discriminator's, or None."""
    if not (file := folder / "model.safetensors").is_file():
        return None
    with safe_open(file, "pt") as stored:
        names = [name for name in stored.keys() if name.startswith("generator.")]
        weights = {name.removeprefix("generator."): stored.get_tensor(name) for name in names}
    if not (layers := [values for name, values in weights.items() if name.endswith("intermediate.dense.weight")]):
        return None
    small = copy.deepcopy(config)
    small.num_hidden_layers, (small.intermediate_size, small.hidden_size) = len(layers), layers[0].shape
    small.num_attention_heads = getattr(config, "generator_attention_heads", max(1, small.hidden_size // 64))
    generator = ElectraForMaskedLM(small)
    # The embeddings are stored once, as the discriminator's, and the pair ties them again.
    missing = generator.load_state_dict(weights, strict=False).missing_keys
    if lacking := [name for name in missing if ".embeddings." not in name and name != "generator_lm_head.weight"]:
        raise InputError(f"{folder} lacks {len(lacking)} of the generator's weights, such as {lacking[0]}.")
    return generator


def load_generator(run: Run, start: str, config: Any, name: str | None) -> Any:
    """The generator that goes with an ELECTRA. Published ones are models of their own; ours are in `generator/`."""
    if config.model_type != "electra":
        raise InputError(f"{start} is a {config.model_type} model, which is for run_pretrain_mlm.py.")
    name = name or (run.recipe.encoder.published_generator if start == run.recipe.encoder.published else None)
    if not name and (generator := generator_in_checkpoint(Path(start), config)):
        return generator
    place: dict[str, Any] = {} if name else {"subfolder": "generator"}
    try:
        small = set_dropout(load_config(name or start, **place), run.settings)
    except InputError as error:
        raise InputError(f"No generator for {start}; name one with --generator_name_or_path. {error}") from None
    if (small.vocab_size, getattr(small, "embedding_size", None)) != (config.vocab_size, config.embedding_size):
        raise InputError(f"generator_name_or_path: {name} cannot share the embeddings of {start}; their sizes differ.")
    return load_weights(ElectraForMaskedLM, name or start, small, whole=True, **place)
