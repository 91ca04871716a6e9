"""The best sequence of tags in which every I- continues an entity of its own type."""

import numpy as np

SENTENCES_A_PASS = 256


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


def valid_paths(sentences: list[np.ndarray], classes: list[str]) -> list[np.ndarray]:
    """From each sentence's logits to the ids of its tags."""
    moves, paths = np.where(may_follow(classes), 0, -np.inf), {}
    for places in like_lengths(sentences):
        steps = by_position([sentences[place] for place in places])
        paths.update(zip(places.tolist(), by_sentence(viterbi(steps, moves)), strict=True))
    return [paths[place] for place in range(len(sentences))]
