"""Each technique that the small models add to the paper's method, on its own."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel

from selfpretrain.data.corpus.cooccurrence import spelling_similarity
from selfpretrain.data.vocabulary import train_vocabulary
from selfpretrain.models.small_corpus.embedding_noise import add_embedding_noise
from selfpretrain.models.small_corpus.position_shift import add_position_shift
from selfpretrain.models.small_corpus.sampled_vocabulary import Candidates, score_sampled, wanted_ids
from selfpretrain.models.small_corpus.side_losses import TEMPERATURE, as_two_segments, gist_loss, overlap_targets
from selfpretrain.models.small_corpus.spelt_embeddings import SpeltEmbeddings
from selfpretrain.models.small_corpus.wiring import wire_heads
from selfpretrain_runtime.encoding import IGNORE

COUNTS = 5000 // np.arange(1, 201)


def encoder(kind="electra", **sizes):
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "embedding_size": 128, "num_attention_heads": 4, "num_hidden_layers": 1} | sizes
    model = AutoModel.from_config(AutoConfig.for_model(kind, vocab_size=200, **sizes), attn_implementation="eager")
    torch.nn.init.normal_(model.get_input_embeddings().weight, std=0.1)
    return model.eval()


def most_attended(model, ids, segments):
    [attention] = model(input_ids=ids[None], token_type_ids=segments[None], output_attentions=True).attentions
    return attention[0].argmax(-1)


@pytest.mark.parametrize(("kind", "sizes"), [("electra", {}), ("electra", {"hidden_size": 256}), ("bert", {})])
def test_wired_heads_look_at_the_four_nearest_neighbours(kind, sizes):
    wire_heads(model := encoder(kind, **sizes), paired=False)
    offsets = most_attended(model, torch.arange(10, 70), torch.zeros(60, dtype=torch.long)) - torch.arange(60)
    assert (offsets[:, 2:-2] == torch.tensor([[-1], [1], [-2], [2]])).float().mean() > 0.9


def test_for_pairs_half_the_heads_attend_to_the_same_word_in_the_other_segment():
    wire_heads(model := encoder(), paired=True)
    words = torch.arange(10, 30)
    found = most_attended(model, torch.cat([words, words.flip(0)]), torch.arange(40) // 20)
    assert (found[2:] == torch.arange(40).flip(0)).float().mean() > 0.9


def test_negatives_are_distinct_and_drawn_with_their_inclusion_probabilities():
    candidates = Candidates(COUNTS, 30)
    draws = [candidates.draw(np.zeros((1, 1), int), u)["candidates"][1:].numpy() for u in np.arange(0.001, 1, 0.002)]
    assert all(len(set(ids)) == 30 for ids in draws) and candidates.probabilities[0] == 1
    np.testing.assert_allclose(np.bincount(np.concatenate(draws)) / len(draws), candidates.probabilities, atol=0.003)


@pytest.mark.parametrize(("size", "tolerance"), [(None, 1e-5), (60, 0.01)])
def test_sampled_softmax_estimates_the_full_loss(size, tolerance):
    torch.manual_seed(0)
    states, table, bias = torch.randn(4, 9, 8), 0.2 * torch.randn(200, 8), torch.tensor(np.log(COUNTS)).float()
    labels = torch.randint(200, (4, 9)).masked_fill(torch.arange(9) > 6, IGNORE)
    full = F.cross_entropy(F.linear(states, table, bias).flatten(0, 1), labels.flatten(), reduction="sum")
    losses = []
    for uniform in np.arange(0.025, 1, 0.05):
        batch = {"labels": labels} | Candidates(COUNTS, size).draw(labels.numpy(), uniform)
        losses.append(float(score_sampled(states, table[wanted_ids(batch)], bias[wanted_ids(batch)], batch)[0]))
    assert np.mean(losses) == pytest.approx(float(full), rel=tolerance)


def test_the_gist_loss_rewards_a_row_for_its_own_masked_words():
    labels = torch.tensor([[0, 0], [1, IGNORE], [2, 2]])
    vectors, batch = torch.eye(3)[labels.clamp(min=0).flatten()], {"batch_labels": labels, "places": torch.tensor([1])}
    best = math.log(1 + 2 * math.exp(-1 / TEMPERATURE))
    losses = [float(gist_loss(torch.eye(3)[[word]], vectors, batch)) for word in (1, 0)]
    assert losses == pytest.approx([best, best + 1 / TEMPERATURE], abs=1e-5)


def test_overlap_asks_whether_a_visible_word_is_in_the_other_segment():
    ids = np.array([[5, 6, 5, 7, 6, 0], [5, 6, 5, 8, 0, 0]])
    rows = {"attention_mask": (ids > 0).astype(int), "token_type_ids": np.array([[0, 0, 0, 1, 1, 0], [0] * 6])}
    segments = as_two_segments(rows)["token_type_ids"]
    assert segments.tolist() == [[0, 0, 0, 1, 1, 0], [0, 0, 1, 1, 0, 0]]
    overlaps = overlap_targets(ids, segments, ids > 0, np.zeros(ids.shape))["overlaps"]
    assert overlaps.tolist() == [[0, 1, 0, 0, 1, IGNORE], [1, 0, 1, 0, IGNORE, IGNORE]]


def test_embedding_noise_has_its_scale_changes_by_step_and_is_off_in_evaluation():
    model, ids, step = encoder(), torch.arange(1, 41).view(2, 20), [0]
    add_embedding_noise(model, 0.5, 1, lambda: step[0])
    table = model.get_input_embeddings()
    clean = table(ids)
    assert torch.equal(clean, table.weight[ids])
    noisy = table.train()(ids)
    assert ((noisy - clean).norm() / clean.norm()).item() == pytest.approx(0.5, rel=0.05)
    assert torch.equal(table(ids[1:, :7]), noisy[1:, :7])
    step[0] = 1
    assert not torch.equal(table(ids), noisy)


def test_only_pieces_spelt_alike_share_their_vectors():
    likeness = spelling_similarity(["transfer", "transfers", "river", "##ing"]).toarray()
    assert likeness[0, 1] == likeness[1, 0] > 0.3 and np.count_nonzero(likeness) == 2


def test_positions_move_together_while_training_and_never_past_the_table():
    model, steps = encoder(max_position_embeddings=8), iter(range(40))
    table, places = model.embeddings.position_embeddings, torch.arange(6)
    add_position_shift(model, 4, 0, lambda: next(steps))
    assert torch.equal(table(places), table.weight[:6])
    model.train()
    seen = {tuple(torch.cdist(table(places), table.weight).argmin(1).tolist()) for _ in range(40)}
    assert seen == {tuple(min(7, place + shift) for place in range(6)) for shift in range(5)}


def test_spelling_is_folded_into_a_stock_model_that_gives_the_same_outputs():
    tokenizer = train_vocabulary(lambda: iter(["Paris paris Parma"] * 5), "wordpiece", 200, False, True)
    model, stock, ids = encoder(), encoder(), tokenizer("Paris paris", return_tensors="pt").input_ids
    spelt = SpeltEmbeddings(model, tokenizer)
    torch.nn.init.normal_(spelt.weight[1:])
    assert not torch.allclose(stock(ids).last_hidden_state, model(ids).last_hidden_state, atol=0.1)
    stock.load_state_dict(spelt.fold(model.state_dict()))
    torch.testing.assert_close(stock(ids).last_hidden_state, model(ids).last_hidden_state, atol=1e-4, rtol=0)
