import look_alikes
import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoModelForSequenceClassification

from selfpretrain.errors import InputError
from selfpretrain.models.loading import load_config, load_weights


@pytest.mark.parametrize("model_class", [AutoModel, AutoModelForSequenceClassification])
def test_a_checkpoint_that_lacks_an_encoder_weight_is_refused(model_class):
    look_alikes.encoder("bert")
    weights = load_file("bert/model.safetensors")
    del weights["encoder.layer.0.output.dense.weight"]
    save_file(weights, "bert/model.safetensors", metadata={"format": "pt"})
    with pytest.raises(InputError, match="lacks 1 of the encoder's weights"):
        load_weights(model_class, "bert", load_config("bert"))
