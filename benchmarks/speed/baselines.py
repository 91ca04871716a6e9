"""What we are compared with. Each function returns a rate, in the unit of its counterpart in ours.py."""

import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers as hf
import work

from selfpretrain.models.devices import defaults_of

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def has_bf16() -> bool:

    return defaults_of(DEVICE.type).bf16


def train(model: Any, optimizer: Any, loss_of: Callable[[Any], torch.Tensor], batches: list[Any], bf16: bool) -> float:
    """A bare loop. Returns its seconds."""
    started = now()
    for batch in batches:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=bf16):
            loss = loss_of(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return now() - started


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(ids).logits


def electra(_: Path, bf16: bool = False) -> float:
    from electra_pytorch import Electra

    discriminator = hf.ElectraForPreTraining(hf.ElectraConfig())
    generator = hf.ElectraForMaskedLM(hf.ElectraConfig(hidden_size=64, num_attention_heads=1, intermediate_size=256))
    generator.electra.embeddings = discriminator.electra.embeddings
    generator.generator_lm_head.weight = discriminator.electra.embeddings.word_embeddings.weight
    model = Electra(Logits(generator), Logits(discriminator), mask_token_id=103).to(DEVICE).train()
    optimizer = torch.optim.AdamW(model.parameters(), 5e-4, fused=True)
    warmup, timed = (torch.randint(1000, 30000, (work.scaled(n), *work.ELECTRA_BATCH), device=DEVICE) for n in (1, 3))
    train(model, optimizer, lambda ids: model(ids).loss, list(warmup), bf16)
    return timed.numel() / train(model, optimizer, lambda ids: model(ids).loss, list(timed), bf16)


def electra_bf16(inputs: Path) -> float:
    return electra(inputs, bf16=True)


class StepTimes(hf.TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_log(self, *_: Any, **__: Any) -> None:
        self.times.append(now())


def stock_arguments(**given: Any) -> hf.TrainingArguments:
    return hf.TrainingArguments("run", bf16=has_bf16(), use_cpu=DEVICE.type == "cpu", save_strategy="no", **given)


def roberta(inputs: Path) -> float:
    (rows, length), steps = work.ROBERTA_BATCH, work.scaled(2)
    tokenizer = hf.AutoTokenizer.from_pretrained(work.ROBERTA_TOKENIZER)
    ids = tokenizer((inputs / work.GLOSSES).read_text(encoding="utf-8"), verbose=False).input_ids
    blocks = [{"input_ids": ids[start : start + length]} for start in range(0, len(ids) - length, length)]
    hf.Trainer(
        hf.RobertaForMaskedLM(hf.AutoConfig.from_pretrained(work.ROBERTA_TOKENIZER)),
        stock_arguments(per_device_train_batch_size=rows, max_steps=2 * steps, logging_steps=steps, max_grad_norm=0),
        hf.DataCollatorForLanguageModeling(tokenizer),
        blocks,
        callbacks=[clock := StepTimes()],
    ).train()
    return steps * rows * length / (clock.times[1] - clock.times[0])


def finetuning(inputs: Path) -> float:
    tokenizer = hf.AutoTokenizer.from_pretrained(work.BERT_TOKENIZER)
    rows = list(map(json.loads, (inputs / work.ROWS).read_text(encoding="utf-8").splitlines()))
    classes = sorted({row["label"] for row in rows})
    trainer = hf.Trainer(
        hf.ElectraForSequenceClassification(hf.ElectraConfig(num_labels=len(classes))),
        stock_arguments(per_device_train_batch_size=work.FINETUNING_BATCH, num_train_epochs=1),
        hf.DataCollatorWithPadding(tokenizer),
        [{**tokenizer(row["text"]), "label": classes.index(row["label"])} for row in rows],
    )
    return len(rows) / trainer.train().metrics["train_runtime"]


def preparation(inputs: Path) -> float:
    """Encoding alone, of lines that are in memory already; the ids are not even fetched."""
    backend = hf.AutoTokenizer.from_pretrained(work.BERT_TOKENIZER).backend_tokenizer
    lines = (inputs / work.CORPUS).read_text(encoding="utf-8").splitlines()
    started = now()
    for start in range(0, len(lines), 2000):
        backend.encode_batch_fast(lines[start : start + 2000], add_special_tokens=False)
    return work.CORPUS_MB / (now() - started)


def matrix_limit(_: Path) -> float:
    """FLOP a second in the best of many large products, at the precision that training uses here."""
    size = 8192 if DEVICE.type == "cuda" else 1536
    matrix = torch.randn(size, size, device=DEVICE, dtype=torch.bfloat16 if has_bf16() else torch.float32)
    times = [now()]
    while times[-1] < times[0] + 5:
        matrix @ matrix
        times.append(now())
    return 2 * size**3 / min(end - start for start, end in itertools.pairwise(times))
