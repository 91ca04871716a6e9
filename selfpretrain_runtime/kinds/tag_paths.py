"""Viterbi and forward-backward over tag sequences, for many sentences at once.

In a valid sequence, I- continues an entity of its own type. `transitions` are scores, laid out as in `may_follow`.
"""

from collections.abc import Callable

import numpy as np

from selfpretrain_runtime.activations import softmax

SENTENCES_A_BATCH = 256
LEAST_PROBABILITY = 1e-12  # keeps logarithms finite

Algorithm = Callable[[list[np.ndarray], np.ndarray], list[np.ndarray]]  # `viterbi` or `forward_backward`


def may_follow(classes: list[str]) -> np.ndarray:
    """Return which transitions are valid, as [tag before, tag]. A last row stands for the start of a sentence."""
    return np.array([[tag[:2] != "I-" or tag[2:] == before[2:] for tag in classes] for before in [*classes, "O"]])


def batches_longest_first(sentences: list[np.ndarray]) -> list[np.ndarray]:
    """Return batches of sentence indices, longest first, so that those which reach any position are at the front."""
    order = np.argsort([-len(sentence) for sentence in sentences], kind="stable")
    return np.split(order, range(SENTENCES_A_BATCH, len(order), SENTENCES_A_BATCH))


def by_position(sentences: list[np.ndarray]) -> list[np.ndarray]:
    """Regroup sentences, longest first, into all the first words, all the second words, and so on."""
    positions = np.concatenate([np.arange(len(sentence)) for sentence in sentences])
    words = np.concatenate(sentences)[np.argsort(positions, kind="stable")]
    return np.split(words, np.bincount(positions).cumsum()[:-1])


def by_sentence(steps: list[np.ndarray]) -> list[np.ndarray]:
    """Undo `by_position`."""
    owners = np.concatenate([np.arange(len(step)) for step in steps])
    words = np.concatenate(steps)[np.argsort(owners, kind="stable")]
    return np.split(words, np.bincount(owners).cumsum()[:-1])


def viterbi(steps: list[np.ndarray], transitions: np.ndarray) -> list[np.ndarray]:
    """Return the best tag at each position. `steps` are scores as `by_position` gives them."""
    best = [steps[0] + transitions[-1]]
    for step in steps[1:]:
        best.append((best[-1][: len(step), :, None] + transitions[:-1]).max(1) + step)
    chosen = [best.pop().argmax(1)]
    for scores in reversed(best):
        scores[: len(chosen[-1])] += transitions[:-1].T[chosen[-1]]
        chosen.append(scores.argmax(1))
    return chosen[::-1]


def forward_backward(steps: list[np.ndarray], transitions: np.ndarray) -> list[np.ndarray]:
    """Return the marginal log-probabilities of the tags at each position."""
    emissions = [softmax(step.astype(float), 1) + LEAST_PROBABILITY for step in steps]
    factors, forward = np.exp(transitions.astype(float) - transitions.max()), list[np.ndarray]()
    for step in emissions:
        reached = step * (forward[-1][: len(step)] @ factors[:-1] if forward else factors[-1])
        forward.append(reached / reached.sum(1, keepdims=True))
    found, later = [], emissions[0][:0]  # no sentence goes on past the last position
    for step, before in zip(reversed(emissions), reversed(forward), strict=True):
        after = np.ones_like(step)
        after[: len(later)] = later @ factors[:-1].T
        found.append(before * after)
        later = step * after / (step * after).sum(1, keepdims=True)
    return [
        np.log(step / step.sum(1, keepdims=True) + LEAST_PROBABILITY).astype(np.float32) for step in reversed(found)
    ]


def run_through(algorithm: Algorithm, sentences: list[np.ndarray], transitions: np.ndarray) -> list[np.ndarray]:
    """Run an algorithm on batches of sentences, and return its results in the sentences' own order."""
    found: dict[int, np.ndarray] = {}
    for places in batches_longest_first(sentences):
        steps = by_position([sentences[place] for place in places])
        found.update(zip(places.tolist(), by_sentence(algorithm(steps, transitions)), strict=True))
    return [found[place] for place in range(len(sentences))]


def valid_moves(classes: list[str]) -> np.ndarray:
    """Return transition scores of 0 where a transition is valid, and minus infinity elsewhere."""
    return np.where(may_follow(classes), 0, -np.inf)


def valid_paths(sentences: list[np.ndarray], classes: list[str]) -> list[np.ndarray]:
    """Return the ids of the best valid tags, given each sentence's logits."""
    return run_through(viterbi, sentences, valid_moves(classes))


def log_marginals(sentences: list[np.ndarray], transitions: np.ndarray) -> list[np.ndarray]:
    """Return the log-probabilities of each word's tags, given its whole sentence."""
    return run_through(forward_backward, sentences, transitions)
