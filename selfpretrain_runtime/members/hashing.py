"""MurmurHash3 of many strings at once. It gives the columns of scikit-learn's `FeatureHasher(2**31 - 1)`."""

import numpy as np


def rotated(values: np.ndarray, bits: int) -> np.ndarray:
    """Rotate 32-bit values to the left."""
    return (values << bits) | (values >> (32 - bits))


def scrambled(blocks: np.ndarray) -> np.ndarray:
    """Mix four-byte blocks, with the constants of MurmurHash3."""
    return rotated(blocks * 0xCC9E2D51, 15) * 0x1B873593


def murmur(strings: list[str]) -> np.ndarray:
    """Return the hash of each string, from 0 to 2**31 - 2."""
    encoded = list(map(str.encode, strings))
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
    data, starts = b"".join([*encoded, bytes(4)]), sizes.cumsum() - sizes
    block_at: np.ndarray = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))  # the four bytes from each place on

    hashes, done = np.zeros(len(sizes), np.uint32), 0
    unfinished = np.flatnonzero(sizes >= 4)
    while len(unfinished):
        mixed = hashes[unfinished] ^ scrambled(block_at[starts[unfinished] + done])
        hashes[unfinished] = rotated(mixed, 13) * 5 + 0xE6546B64
        done += 4
        unfinished = unfinished[sizes[unfinished] >= done + 4]

    spare = sizes % 4  # bytes
    tails = block_at[starts + sizes - spare] & (256**spare - 1).astype(np.uint32)
    hashes ^= scrambled(tails) ^ sizes.astype(np.uint32)
    hashes = (hashes ^ (hashes >> 16)) * 0x85EBCA6B
    hashes = (hashes ^ (hashes >> 13)) * 0xC2B2AE35
    signed = (hashes ^ (hashes >> 16)).view(np.int32)
    return (np.abs(signed.astype(np.int64)) % (2**31 - 1)).astype(np.int32)
