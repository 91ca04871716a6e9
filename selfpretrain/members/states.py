"""A pretrained encoder's view of each word, for a reader to build on. The encoder is not trained further."""

from pathlib import Path

import numpy as np
import torch
import transformers

from selfpretrain.kinds.encoding import IGNORE, Limits
from selfpretrain.kinds.ner import encode
from selfpretrain.modeling.fast_encoder import tune_encoder
from selfpretrain.modeling.loading import load_config, load_tokenizer, load_weights, longest_input
from selfpretrain.storage import follow_umask

WINDOW, OVERLAP, TOKENS_A_PASS = 128, 32, 4096


class States:
    def __init__(self, folder: Path) -> None:
        transformers.logging.disable_progress_bar()
        config = load_config(str(folder))
        self.tokenizer = load_tokenizer(str(folder), add_prefix_space=True)
        self.model = load_weights(transformers.AutoModel, str(folder), config)
        tune_encoder(self.model)
        self.model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()
        self.limits, self.width = Limits(min(WINDOW, longest_input(config)), OVERLAP), config.hidden_size

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        follow_umask(folder.glob("model*.safetensors"))
        self.tokenizer.save_pretrained(folder)

    @torch.no_grad()
    def of(self, texts: list[list[str]]) -> list[np.ndarray]:
        """For each text, one vector a word: the last layer at the word's first token."""
        rows = encode(self.tokenizer, {"tokens": texts}, self.limits)
        found = [np.zeros((len(words), self.width), np.float16) for words in texts]
        waiting = np.argsort(rows["length"], kind="stable")[::-1]
        while len(waiting):
            places, waiting = np.split(waiting, [max(1, TOKENS_A_PASS // rows["length"][waiting[0]])])
            inputs = {name: [rows[name][place] for place in places] for name in self.tokenizer.model_input_names}
            batch = self.tokenizer.pad(inputs, return_tensors="pt").to(self.model.device)
            for place, states in zip(places, self.model(**batch).last_hidden_state.cpu().numpy(), strict=True):
                words = np.array(rows["words"][place])
                found[rows["example"][place]][words[words != IGNORE]] = states[: len(words)][words != IGNORE]
        return found
