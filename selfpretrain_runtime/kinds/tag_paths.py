"""Sequences of tags: the best, and how likely each tag is. In a valid one, I- continues an entity of its own type."""

from collections.abc import Callable

import numpy as np

from selfpretrain_runtime.activations import softmax

SENTENCES_A_PASS = 256
LEAST_PROBABILITY = 1e-12

Algorithm = Callable[[list[np.ndarray], np.ndarray], list[np.ndarray]]  # on scores laid out by position


def may_follow(classes: list[str]) -> np.ndarray:
    """[tag before, tag]. A last row stands for the start of a sentence."""
    return np.array([[tag[:2] != "I-" or tag[2:] == before[2:] for tag in classes] for before in [*classes, "O"]])


def like_lengths(sentences: list[np.ndarray]) -> list[np.ndarray]:
    """The sentences' places in groups, longest first. The sentences that reach any word then stand at the front."""
    order = np.argsort([-len(sentence) for sentence in sentences], kind="stable")
    return np.split(order, range(SENTENCES_A_PASS, len(order), SENTENCES_A_PASS))


def by_position(sentences: list[np.ndarray]) -> list[np.ndarray]:
    """All the first words, all the second words, and so on. The sentences come longest first."""
    positions = np.concatenate([np.arange(len(sentence)) for sentence in sentences])
    words = np.concatenate(sentences)[np.argsort(positions, kind="stable")]
    return np.split(words, np.bincount(positions).cumsum()[:-1])


def by_sentence(steps: list[np.ndarray]) -> list[np.ndarray]:
    """Undoes `by_position`."""
    owners = np.concatenate([np.arange(len(step)) for step in steps])
    words = np.concatenate(steps)[np.argsort(owners, kind="stable")]
    return np.split(words, np.bincount(owners).cumsum()[:-1])


def viterbi(steps: list[np.ndarray], moves: np.ndarray) -> list[np.ndarray]:
    best = [steps[0] + moves[-1]]
    for step in steps[1:]:
        best.append((best[-1][: len(step), :, None] + moves[:-1]).max(1) + step)
    chosen = [best.pop().argmax(1)]
    for scores in reversed(best):
        scores[: len(chosen[-1])] += moves[:-1].T[chosen[-1]]
        chosen.append(scores.argmax(1))
    return chosen[::-1]


def forward_backward(steps: list[np.ndarray], moves: np.ndarray) -> list[np.ndarray]:
    weights = [softmax(step.astype(float), 1) + LEAST_PROBABILITY for step in steps]
    factors, forward = np.exp(moves.astype(float) - moves.max()), list[np.ndarray]()
    for own in weights:
        reached = own * (forward[-1][: len(own)] @ factors[:-1] if forward else factors[-1])
        forward.append(reached / reached.sum(1, keepdims=True))
    found, later = [], weights[0][:0]
    for own, before in zip(reversed(weights), reversed(forward), strict=True):
        after = np.ones_like(own)
        after[: len(later)] = later @ factors[:-1].T
        found.append(before * after)
        later = own * after / (own * after).sum(1, keepdims=True)
    return [np.log(own / own.sum(1, keepdims=True) + LEAST_PROBABILITY).astype(np.float32) for own in reversed(found)]


def run_through(algorithm: Algorithm, sentences: list[np.ndarray], moves: np.ndarray) -> list[np.ndarray]:
    found: dict[int, np.ndarray] = {}
    for places in like_lengths(sentences):
        steps = by_position([sentences[place] for place in places])
        found.update(zip(places.tolist(), by_sentence(algorithm(steps, moves)), strict=True))
    return [found[place] for place in range(len(sentences))]


def valid_moves(classes: list[str]) -> np.ndarray:
    return np.where(may_follow(classes), 0, -np.inf)


def valid_paths(sentences: list[np.ndarray], classes: list[str]) -> list[np.ndarray]:
    """From each sentence's logits to the ids of its tags."""
    return run_through(viterbi, sentences, valid_moves(classes))


def log_marginals(sentences: list[np.ndarray], moves: np.ndarray) -> list[np.ndarray]:
    """How likely each word's tags are, given its whole sentence. `moves` are scores, laid out as in `may_follow`."""
    return run_through(forward_backward, sentences, moves)
