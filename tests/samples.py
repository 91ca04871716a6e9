"""Made-up tasks that a very small model can learn, and ways to run the scripts on them.

release_jobs.py imports this under earlier releases too, so today's modules are imported only inside functions.
"""

import contextlib
import json
import os
import random
import runpy
from pathlib import Path
from unittest import mock

import quick_runs  # noqa: F401
from safetensors.torch import load_file

import selfpretrain

TOPICS = {
    "fruit": "apple pear plum cherry mango melon".split(),
    "metal": "iron copper zinc silver nickel cobalt".split(),
    "river": "nile rhine volga ganges danube amazon".split(),
}
FILLER = "the a we saw some very old new near with from and then".split()
SMALL = """--model tiny --hidden_size 32 --embedding_size 32 --intermediate_size 64 --num_hidden_layers 2
    --vocab_size 300 --generator_hidden_size 32 --stratify null --pretrain.batch_size 8 --pretrain.max_steps 6
    --finetune.optim adamw_torch_fused --finetune.embedding_noise 0 --finetune.patience 3
    --pretrain.bf16 false --finetune.bf16 false --pretrain.disable_tqdm --finetune.disable_tqdm""".split()
LEARN = "--arm random --learning_rate 3e-3 --batch_size 16 --dropout 0 --wired_heads false".split()
# SGD without clipping: Adam or clipping would hide a wrongly scaled loss.
ONE_STEP = (
    "--batch_size 8 --max_steps 1 --warmup_steps 0 --optim sgd --max_grad_norm 0 --dropout 0 --logging_steps 1".split()
)


def sentence(dice, *topics):
    words = dice.choices(FILLER, k=dice.randint(2, 9)) + [dice.choice(TOPICS[topic]) for topic in topics * 2]
    dice.shuffle(words)
    return " ".join(words)


def topic_rows(count, seed=0):
    dice = random.Random(seed)
    return [{"text": sentence(dice, topic), "label": topic} for topic in dice.choices(list(TOPICS), k=count)]


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    partial = path.with_name(f".{os.getpid()}")  # the processes of one launch write the same files
    partial.write_bytes(content if isinstance(content, bytes) else content.encode())
    partial.replace(path)
    return str(path)


def run(script, *flags):
    """`script` is a shipped one's name, or the file of a copy."""
    from selfpretrain.config.scripts import load_script

    words = list(map(str, flags))
    main = runpy.run_path(script)["main"] if script.endswith(".py") else load_script(script)
    recipe = 0 if words[0].startswith("--") else 1
    small = SMALL[2:] if words[0].endswith("/recipe.yaml") else SMALL  # a stored recipe takes no --model
    return main([*words[:recipe], *small, *words[recipe:]])


def weights(folder):
    folder = Path(folder)
    files = [folder / "model.safetensors", *folder.glob("generator/model.safetensors")]
    return {f"{file.relative_to(folder)}:{name}": value for file in files for name, value in load_file(file).items()}


def largest_gap(one, other, but=None):
    one, other = weights(one), weights(other)
    assert one.keys() == other.keys()
    return max(float((one[name] - other[name]).abs().max()) for name in one if not but or but not in name)


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def examples(name, content=None, labels="optional", **options):
    """The examples of a file, as `check --rows` would print them, and the remarks about it."""
    from selfpretrain.config.schema import Data
    from selfpretrain.data.sources import Reading, find_sources, read_source

    data = Data(train_file=[name if content is None else write(name, content)], **options)
    reading = Reading(data.kind)
    found = [
        {key: value for key, value in example.items() if key not in ("id", "group")}
        for example in read_source(find_sources(data)["train"], data, labels, reading)
    ]
    return found, [remark for report in reading.reports for remark in report.remarks()]


def tagged_rows(count, seed=0):
    dice, rows = random.Random(seed), []
    for topic in dice.choices(list(TOPICS), k=count):
        tokens = dice.choices(FILLER, k=dice.randint(2, 9))
        tokens.insert(dice.randint(0, len(tokens)), dice.choice(TOPICS[topic]))
        rows.append({"tokens": tokens, "tags": ["O" if word in FILLER else f"B-{topic}" for word in tokens]})
    return rows


def question_rows(count, seed=0, unanswerable=0.0):
    dice, rows = random.Random(seed), []
    for number in range(count):
        before, after = (" ".join(dice.choices(FILLER, k=dice.randint(1, 12))) for _ in range(2))
        word = dice.choice(TOPICS["fruit"]) if dice.random() >= unanswerable else None
        answers = {"text": [word], "answer_start": [len(before) + 1]} if word else {"text": [], "answer_start": []}
        context = f"{before} {word or 'and'} {after}"
        rows.append({"id": f"q{number}", "question": "which fruit", "context": context, "answers": answers})
    return rows


def choice_rows(count, seed=0):
    dice, rows = random.Random(seed), []
    for _ in range(count):
        choices = [sentence(dice, "metal") for _ in range(dice.randint(1, 4))]
        choices.insert(label := dice.randint(0, len(choices)), sentence(dice, "fruit"))
        rows.append({"context": sentence(dice), "choices": choices, "label": label})
    return rows


def multitask_recipe(count):
    dice = random.Random(0)
    for role, size in (("train", count), ("test", 50)):
        write(f"topic-{role}.jsonl", topic_rows(size, seed=size))
        topics = dice.choices(list(TOPICS), k=size)
        pairs = [
            {"text1": sentence(dice), "text2": sentence(dice, t), "label": list(TOPICS).index(t) / 2} for t in topics
        ]
        write(f"amount-{role}.jsonl", pairs[: max(size // 2, 8)])
    tasks = [{"name": n, "train_file": f"{n}-train.jsonl", "test_file": f"{n}-test.jsonl"} for n in ("topic", "amount")]
    return write("tasks.yaml", json.dumps({"data": {"tasks": tasks}}))


MAKERS = {"finetune": topic_rows, "ner": tagged_rows, "qa": question_rows, "swag": choice_rows}
SCRIPTS = ["pretrain_electra", "pretrain_mlm", *MAKERS, "multitask"]


def data_flags(script, count):
    """Flags that give any script `count` training rows to start on from random weights."""
    arm = [] if script.startswith("pretrain") else ["--arm", "random"]
    if script == "multitask":
        return [multitask_recipe(count), *arm]
    return ["--train_file", write(f"{script}.jsonl", MAKERS.get(script, topic_rows)(count)), *arm]


@contextlib.contextmanager
def at_step(step, action):
    """Call `action(trainer)` as that step begins."""
    from selfpretrain.training.trainer import RunTrainer

    original = RunTrainer.get_batch_samples

    def interfering(trainer, *arguments):
        if trainer.state.global_step + 1 == step:
            action(trainer)
        return original(trainer, *arguments)

    with mock.patch.object(RunTrainer, "get_batch_samples", interfering):
        yield


def send(number):
    return lambda _: os.kill(os.getpid(), number)


def stored(path):
    return json.loads(Path(path).read_text())


QUICK_FIT = "--learning_rates 3e-3 --num_train_epochs 1 --extra_seeds 0 --student_rows 0".split()
PRETRAINING_FLAGS = tuple("--model --pretrain. --generator --hidden --embedding --inter --num_h --vocab".split())


def quick_fit(*words, output="out"):
    """With `in_this_process`, it takes a few seconds. Returns the summary."""
    from selfpretrain.config.flags import split_words

    words = list(map(str, words))
    small = split_words(SMALL)[1]
    if "--pretrained" in words and "--own_encoder" not in words:
        small = {key: value for key, value in small.items() if not f"--{key}".startswith(PRETRAINING_FLAGS)}
    names, flags = split_words([word for word in words if word != "--own_encoder"], {"budget": str, "against": str})
    return selfpretrain.fit(names, **small | split_words(QUICK_FIT)[1] | {"output_dir": output} | flags)


def ask_to_stop(trainer):
    """Act as a SIGTERM would, for `at_step`."""
    trainer.checkpoint_callback.stop_request.receive(15, None)
