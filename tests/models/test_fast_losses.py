"""The fast paths give the losses and gradients of a plain dense computation with stock modules."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from transformers import (
    AutoConfig,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    ElectraConfig,
    ElectraForMaskedLM,
    ElectraForPreTraining,
)

import run_pretrain_electra
import run_pretrain_mlm
from selfpretrain.models.dropout import add_dropout
from selfpretrain.models.fast_encoder import attend, use_fast_layers
from selfpretrain.models.masks import NOISE_PLANES
from selfpretrain.models.vocabulary_loss import sample_tokens, vocabulary_loss
from selfpretrain_runtime.encoding import IGNORE

SIZES = {
    "vocab_size": 300,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "initializer_range": 0.2,
    "pad_token_id": 1,
}


class FakeTokenizer:
    mask_token_id, all_special_ids = 4, [0, 1, 2, 3, 4]

    def __len__(self):
        return 300


def masked(objective, lengths=(20, 13, 4), rate=0.3):
    """Return random token ids, the batch that a script's collator makes of them, and its labels as [rows, length]."""
    random = np.random.default_rng(0)
    lengths = np.array(lengths)
    real = np.arange(lengths.max()) < lengths[:, None]
    ids = np.where(real, random.integers(5, 300, real.shape), 1)
    ids[:, 0], ids[np.arange(len(ids)), lengths - 1] = 0, 2
    rows = {
        "input_ids": ids,
        "attention_mask": real.astype(int),
        "token_type_ids": real * (np.arange(real.shape[1]) > 8) * 1,
    }
    noise = random.random((len(ids), NOISE_PLANES, ids.shape[1]), dtype=np.float32)
    script = run_pretrain_electra if objective == "electra" else run_pretrain_mlm
    batch = script.MaskingCollator(FakeTokenizer(), rate)(rows, noise)
    dense_labels = torch.full(ids.shape, IGNORE).scatter(1, batch["positions"], batch["labels"])
    return torch.from_numpy(ids), batch, dense_labels


def plain_inputs(batch):
    return {name: batch[name] for name in ("input_ids", "attention_mask", "token_type_ids")}


def assert_same_gradients(fast, plain):
    assert fast.keys() == plain.keys()
    for name in plain:
        torch.testing.assert_close(fast[name].grad, plain[name].grad, atol=2e-5, rtol=1e-3, msg=name)
    assert sum(float(weight.grad.abs().sum()) > 1e-3 for weight in plain.values()) > 0.8 * len(plain)


@pytest.mark.parametrize("fast_layers", [True, False])
@pytest.mark.parametrize("model_type", ["bert", "roberta", "electra"])
def test_masked_lm_loss_and_gradients(model_type, fast_layers):
    torch.manual_seed(0)
    stock = AutoModelForMaskedLM.from_config(AutoConfig.for_model(model_type, **SIZES)).train()
    fast = copy.deepcopy(stock)
    use_fast_layers(fast, fast_layers)
    _, batch, labels = masked("mlm")

    expected = stock(**plain_inputs(batch), labels=labels).loss
    logits = fast(**plain_inputs(batch), positions=batch["positions"]).logits
    loss = vocabulary_loss(logits, batch["labels"])[0] / (labels != IGNORE).sum()
    (expected + loss).backward()

    assert logits.shape[1] == 7
    torch.testing.assert_close(loss, expected)
    assert_same_gradients(dict(fast.named_parameters()), dict(stock.named_parameters()))


@pytest.mark.parametrize("fast_layers", [True, False])
def test_electra_loss_and_gradients(fast_layers):
    torch.manual_seed(0)
    config = ElectraConfig(embedding_size=16, **SIZES)
    narrow = ElectraConfig(embedding_size=16, **SIZES | {"hidden_size": 8})
    discriminator, generator = ElectraForPreTraining(config), ElectraForMaskedLM(narrow)
    pair = run_pretrain_electra.ElectraPair(copy.deepcopy(discriminator), copy.deepcopy(generator), True).train()
    use_fast_layers(pair, fast_layers)
    use_fast_layers(pair.generator, fast_layers)
    generator.electra.embeddings = discriminator.electra.embeddings
    generator.generator_lm_head.weight = discriminator.electra.embeddings.word_embeddings.weight
    original, batch, labels = masked("electra")

    generated = generator(**plain_inputs(batch), labels=labels)
    uniforms = torch.zeros(labels.shape).scatter(1, batch["positions"], batch["uniforms"])
    samples = (generated.logits.softmax(-1).cumsum(-1) <= uniforms[..., None]).sum(-1)
    corrupted = torch.where(labels != IGNORE, samples, original)
    discriminated = discriminator(
        **plain_inputs(batch) | {"input_ids": corrupted}, labels=(corrupted != original).long()
    )
    sums = pair(**batch)
    terms = (
        sums.generator_loss / (labels != IGNORE).sum(),
        sums.discriminator_loss / batch["attention_mask"].sum(),
    )
    (generated.loss + 50 * discriminated.loss + terms[0] + 50 * terms[1]).backward()

    torch.testing.assert_close(terms, (generated.loss, discriminated.loss))
    assert sums.labels.sum() == (corrupted != original).sum() > 0
    discriminator.generator = generator
    assert_same_gradients(dict(pair.named_parameters()), dict(discriminator.named_parameters()))


@pytest.mark.parametrize("model_type", ["bert", "roberta", "electra"])
def test_first_token_only_leaves_a_classifier_as_it_is(model_type):
    stock = AutoModelForSequenceClassification.from_config(AutoConfig.for_model(model_type, **SIZES)).train()
    fast = copy.deepcopy(stock)
    use_fast_layers(fast, first_token_only=True)
    inputs = plain_inputs(masked("mlm")[1]) | {"labels": torch.tensor([0, 1, 1])}
    (stock(**inputs).loss + fast(**inputs).loss).backward()
    assert_same_gradients(dict(fast.named_parameters()), dict(stock.named_parameters()))
    with torch.no_grad():
        torch.testing.assert_close(fast.eval()(**inputs).logits, stock.eval()(**inputs).logits)


@pytest.mark.parametrize("model_type", ["bert", "roberta", "electra"])
def test_only_an_unchanged_head_limits_the_last_layer_to_the_first_token(model_type):
    config = AutoConfig.for_model(model_type, **SIZES)
    stock = AutoModelForSequenceClassification.from_config(config, attn_implementation="eager").eval()
    fast, inputs, widths = copy.deepcopy(stock), plain_inputs(masked("mlm")[1]), []
    use_fast_layers(fast, first_token_only=True)
    fast.base_model.encoder.register_forward_hook(lambda _, __, output: widths.append(output[0].shape[1]))
    fast(**inputs)
    torch.testing.assert_close(fast.base_model(**inputs)[0], stock.base_model(**inputs)[0], atol=1e-4, rtol=0)
    for output in ("hidden_states", "attentions"):
        found, expected = (model(**inputs, **{f"output_{output}": True})[output] for model in (fast, stock))
        assert len(found) == 2 + (output == "hidden_states")
        torch.testing.assert_close(found, expected)
    for model in (fast, stock):
        head = model.bert.pooler if model_type == "bert" else model.classifier
        head.register_forward_pre_hook(lambda _, states: states[0].mean(1, keepdim=True))
    torch.testing.assert_close(fast(**inputs).logits, stock(**inputs).logits)
    assert widths == [1, 20, 20, 20, 20]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("size", "ids"), [(3, [0, 1, 2]), (300, [127, 128, 299]), (256, [0, 200, 255])])
def test_sampling_follows_the_generator(dtype, size, ids):
    torch.manual_seed(0)
    logits = torch.full((size,), -1e4)
    logits[ids] = torch.tensor([0.7, 0.2, 0.1]).log()
    probabilities = vocabulary_loss(logits.to(dtype).expand(20_000, -1), torch.zeros(20_000, dtype=torch.long))[2]
    counts = sample_tokens(probabilities, torch.rand(20_000)).bincount(minlength=size)
    assert counts[ids].sum() == 20_000
    assert (counts[ids] / 20_000).tolist() == pytest.approx([0.7, 0.2, 0.1], abs=0.015)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_extreme_logits_give_valid_ids_and_a_finite_loss(dtype):
    logits = torch.tensor([[-60000, 60000, -60000]] * 2, dtype=dtype)
    loss, correct, probabilities = vocabulary_loss(logits, torch.tensor([0, 1]))
    assert float(loss) == pytest.approx(120000, rel=0.01) and correct == 1
    assert sample_tokens(probabilities, torch.tensor([0.0, 1 - 2**-24])).tolist() == [1, 1]


def test_dropout_keeps_its_rate_and_the_mean_and_follows_the_seed():
    torch.manual_seed(0)
    dropped = add_dropout(torch.zeros(1001, 999), torch.ones(1001, 999), 0.1)
    assert float((dropped == 0).float().mean()) == pytest.approx(0.1, abs=0.002)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.002)
    assert not torch.equal(dropped, add_dropout(torch.zeros(1001, 999), torch.ones(1001, 999), 0.1))
    torch.manual_seed(0)
    assert torch.equal(dropped, add_dropout(torch.zeros(1001, 999), torch.ones(1001, 999), 0.1))


def test_attention_dropout_has_the_mean_and_spread_of_torchs():
    query, value = torch.zeros(500, 2, 20, 4, requires_grad=True), torch.ones(500, 2, 20, 4)
    fast, stock = (
        attend(query, query, value, None, 0.3),
        F.scaled_dot_product_attention(query, query, value, dropout_p=0.3),
    )
    assert fast.mean().item() == pytest.approx(1, abs=0.01)
    assert fast.std().item() == pytest.approx(stock.std().item(), rel=0.05)


def test_electra_masks_19_distinct_ordinary_tokens_of_128_and_hides_85_percent():
    original, batch, labels = masked("electra", [128] * 400 + [10, 3, 2], rate=0.15)
    chosen = labels != IGNORE
    assert chosen.sum(1).tolist() == [19] * 400 + [2, 1, 0]
    assert (original[chosen] > 4).all() and torch.equal(labels[chosen], original[chosen])
    assert torch.equal(batch["input_ids"][~chosen], original[~chosen])
    assert float((batch["input_ids"][chosen] == 4).float().mean()) == pytest.approx(0.85, abs=0.015)


def test_mlm_masks_15_percent_as_80_10_10():
    original, batch, labels = masked("mlm", [50] * 2000, rate=0.15)
    chosen = labels != IGNORE
    shown = batch["input_ids"][chosen]
    assert float(chosen.float().mean()) == pytest.approx(0.15, abs=0.002)
    assert float((shown == 4).float().mean()) == pytest.approx(0.8, abs=0.015)
    assert float((shown == original[chosen]).float().mean()) == pytest.approx(0.1, abs=0.015)
    assert (shown >= 4).all()
