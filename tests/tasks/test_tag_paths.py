"""Decoding and training over valid BIO sequences only, checked against trying every sequence."""

import itertools

import numpy as np
import pytest
import torch
from scipy.special import logsumexp

from selfpretrain.models.tag_loss import PATH_SHARE, ValidTagLoss
from selfpretrain.tasks.tables.tags import as_bio
from selfpretrain_runtime.encoding import IGNORE
from selfpretrain_runtime.kinds.tag_paths import log_marginals, valid_moves, valid_paths

TAGS = ["O", "B-a", "I-a", "B-b", "I-b"]
SENTENCES = [2 * np.random.default_rng(size).normal(size=(size, 5)) for size in (3, 1, 5, 2, 4)]


def every_valid_path(logits):
    paths = itertools.product(range(5), repeat=len(logits))
    paths = np.array([path for path in paths if as_bio(tags := [TAGS[tag] for tag in path]) == tags])
    return paths, logits[np.arange(len(logits)), paths].sum(1)


def test_the_best_path_and_the_marginals_are_those_of_trying_every_valid_path():
    found = zip(SENTENCES, valid_paths(SENTENCES, TAGS), log_marginals(SENTENCES, valid_moves(TAGS)), strict=True)
    for logits, best, marginals in found:
        paths, scores = every_valid_path(logits)
        assert best.tolist() == paths[scores.argmax()].tolist()
        probabilities = np.exp(scores - logsumexp(scores))
        expected = np.einsum("p,pwt->wt", probabilities, np.eye(5)[paths])
        np.testing.assert_allclose(np.exp(marginals), expected, atol=1e-6)
    assert any((logits.argmax(1) != valid_paths([logits], TAGS)[0]).any() for logits in SENTENCES)


def test_the_loss_is_normalised_over_valid_paths_and_skips_unlabelled_tokens():
    words, labels = SENTENCES[0], [1, 2, 0]
    logits = torch.randn(1, 7, 5, generator=torch.Generator().manual_seed(0))
    logits[0, [1, 2, 5]] = torch.tensor(words, dtype=torch.float32)
    wanted = torch.tensor([[IGNORE, 1, 2, IGNORE, IGNORE, 0, IGNORE]])
    right = words[range(3), labels].sum()
    by_path, by_word = logsumexp(every_valid_path(words)[1]) - right, logsumexp(words, 1).sum() - right
    expected = PATH_SHARE * by_path + (1 - PATH_SHARE) * by_word
    assert float(ValidTagLoss(TAGS)(logits, wanted)) == pytest.approx(expected, abs=1e-4)


def test_a_window_may_begin_inside_an_entity():
    labels = torch.tensor([[2, 2, 0]])
    assert float(ValidTagLoss(TAGS)(20 * torch.eye(5)[labels], labels)) == pytest.approx(0, abs=1e-5)
