"""Put ELECTRA's discriminator head on an encoder of any architecture."""

import copy
from typing import Any

import torch
from transformers import AutoModelForMaskedLM, ElectraConfig, ElectraForPreTraining, ElectraPreTrainedModel
from transformers.models.electra.modeling_electra import ElectraDiscriminatorPredictions


class Discriminator(ElectraPreTrainedModel):
    """Holds the encoder under its stock name, so that the Auto classes load it, and leave the head aside."""

    def __init__(self, config: Any) -> None:
        encoder = AutoModelForMaskedLM.from_config(config).base_model  # unlike AutoModel's, it has no unused pooler
        super().__init__(encoder.config)
        self.base_model_prefix = encoder.base_model_prefix
        self.add_module(self.base_model_prefix, encoder)
        self.discriminator_predictions = ElectraDiscriminatorPredictions(ElectraConfig(hidden_size=config.hidden_size))
        self.post_init()


def new_discriminator(config: Any) -> Any:
    return ElectraForPreTraining(config) if config.model_type == "electra" else Discriminator(config)


def as_electra_config(config: Any) -> ElectraConfig:
    """Return the config of an ELECTRA that could share the word embeddings of a model with this config."""
    if config.model_type == "electra":
        return copy.deepcopy(config)
    with torch.device("meta"):  # builds no weights, and draws no random numbers
        vocab_size, embedding_size = AutoModelForMaskedLM.from_config(config).get_input_embeddings().weight.shape
    return ElectraConfig(
        vocab_size=vocab_size,
        embedding_size=embedding_size,
        pad_token_id=config.pad_token_id,
        max_position_embeddings=getattr(config, "max_position_embeddings", 512),
    )


def shared_embeddings(discriminator: Any) -> dict[str, str]:
    """Return the name of each generator weight that is tied to the discriminator, with the name that it has there.

    Two ELECTRAs share all their embeddings. Any other encoder shares its word embeddings alone.
    """
    table = discriminator.base_model.get_input_embeddings().weight
    words = next(name for name, weight in discriminator.named_parameters() if weight is table)
    shared = {"electra.embeddings.word_embeddings.weight": words, "generator_lm_head.weight": words}
    if discriminator.config.model_type == "electra":
        for name in (
            "position_embeddings.weight",
            "token_type_embeddings.weight",
            "LayerNorm.weight",
            "LayerNorm.bias",
        ):
            shared[f"electra.embeddings.{name}"] = f"electra.embeddings.{name}"
    return shared
