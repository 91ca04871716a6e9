"""Apply a network with ONNX Runtime, on the CPU."""

import ctypes
import itertools
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from selfpretrain_runtime.members.network import Inputs, padded
from selfpretrain_runtime.threads import cores

MOST_THREADS = 8  # for one network, by default
TOKENS_A_THREAD = 512  # in one pass. The states of more would not stay in the CPU's cache.
SLOW_FUSIONS = ["SkipLayerNormFusion"]  # its operator takes several times as long as those that it replaces
SESSIONS: weakref.WeakSet[Any] = weakref.WeakSet()  # all the open ones of ONNX Runtime


def never_close_sessions() -> None:
    """Keep ONNX Runtime's sessions alive for ever in a forked child.

    The child lacks its parent's threads, and closing a session would wait for them without end.
    """
    for session in SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=never_close_sessions)


class OnnxRun:
    """A forward pass through an ONNX graph, which is given as a file or as its bytes.

    Rows are never padded: only those of one length go through together. So a graph needs no attention mask, and a
    row's answer does not depend on its batch. `one_at_a_time` is for a graph that rounds to int8 by the range of the
    whole batch. `matrices` are weights that the graph names and does not hold.
    """

    def __init__(
        self, graph: Path | bytes, threads: int | None, one_at_a_time: bool = False, matrices: Inputs | None = None
    ) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or min(cores(), MOST_THREADS)
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would slow the next member
        options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
        # The session reads these in place, so they must live as long as it does.
        self.matrices = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(values) for name, values in (matrices or {}).items()
        }
        if self.matrices:
            options.add_external_initializers(list(self.matrices), list(self.matrices.values()))
        self.session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=SLOW_FUSIONS
        )
        self.names = [given.name for given in self.session.get_inputs()]
        self.most_tokens = 1 if one_at_a_time else TOKENS_A_THREAD * options.intra_op_num_threads
        SESSIONS.add(self.session)

    def passes(self, lengths: list[int]) -> Iterator[tuple[slice, int]]:
        """Yield runs of neighbouring rows that have one length, each with that length."""
        start = 0
        for length, rows in itertools.groupby(lengths):
            end, size = start + len(list(rows)), max(1, self.most_tokens // length)
            for first in range(start, end, size):
                yield slice(first, min(first + size, end)), length
            start = end

    def __call__(self, inputs: Inputs) -> np.ndarray:
        """Run a padded batch. Several outputs are stacked on a last axis."""
        outputs: list[np.ndarray] = []
        for rows, length in self.passes(inputs["attention_mask"].sum(1).tolist()):
            first, *others = self.session.run(None, {name: inputs[name][rows, :length] for name in self.names})
            outputs.extend(np.stack([first, *others], -1) if others else first)
        return padded(outputs, np.float32)
