"""The forward pass of a reader's BiLSTM, in NumPy. `selfpretrain/models/reader_network.py` has it in torch."""

from dataclasses import dataclass

import numpy as np

from selfpretrain_runtime.activations import expit
from selfpretrain_runtime.members.network import Inputs


@dataclass
class BiLstm:
    """Called with a batch from `reader.batch_of`, it returns logits of [rows, words, outputs]."""

    arrays: dict[str, np.ndarray]  # the torch module's state dict
    layers: int

    def linear(self, name: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.arrays[f"{name}.weight"].T + self.arrays[f"{name}.bias"]

    def bag(self, ids: np.ndarray) -> np.ndarray:
        """Sum the embeddings of the ids on the last axis, as an EmbeddingBag does. The id 0 is padding."""
        table = self.arrays["table.weight"]
        return sum(
            (table[column] * (column > 0)[..., None] for column in np.moveaxis(ids, -1, 0)), np.zeros_like(table[0])
        )

    def lstm(self, name: str, inputs: np.ndarray) -> np.ndarray:
        """Run one direction of one LSTM layer over [rows, words, features]."""
        keys = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        from_input, from_state, *biases = (self.arrays[f"{name}.{key}_l0"] for key in keys)
        state = cell = np.zeros((len(inputs), from_state.shape[1]), np.float32)
        states = []
        for projected in (inputs @ from_input.T + sum(biases)).swapaxes(0, 1):
            gates = (projected + state @ from_state.T).reshape(len(inputs), 4, -1).swapaxes(0, 1)
            input_gate, forget_gate, _, output_gate = expit(gates)
            cell = forget_gate * cell + input_gate * np.tanh(gates[2])
            state = output_gate * np.tanh(cell)
            states.append(state)
        return np.stack(states, 1)

    def __call__(self, batch: Inputs) -> np.ndarray:
        inputs = self.bag(batch["ids"])
        if "from_states.weight" in self.arrays:  # it has an encoder
            inputs = inputs + self.linear("from_states", batch["states"]) / 2
        if batch["numbers"].shape[-1]:  # it answers questions
            asked = np.broadcast_to(self.bag(batch["asked"])[..., None, :], inputs.shape)
            inputs = np.concatenate([inputs, asked, batch["numbers"]], -1)
        # Each row is reversed within its own length, so that padding reaches no word.
        rows, width = inputs.shape[:2]
        reversal = np.arange(rows)[:, None], (batch["lengths"][:, None] - 1 - np.arange(width)) % width
        for layer in range(self.layers):
            forwards = self.lstm(f"layers.{layer}.forwards", inputs)
            backwards = self.lstm(f"layers.{layer}.backwards", inputs[reversal])[reversal]
            inputs = np.concatenate([forwards, backwards], -1)
        return self.linear("head", inputs)
