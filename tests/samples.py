"""Made-up tasks that a very small model can learn, and ways to run the scripts on them."""

import json
import random
from pathlib import Path

from safetensors.torch import load_file

from selfpretrain.recipe.layers import load_script

TOPICS = {
    "fruit": "apple pear plum cherry mango melon".split(),
    "metal": "iron copper zinc silver nickel cobalt".split(),
    "river": "nile rhine volga ganges danube amazon".split(),
}
FILLER = "the a we saw some very old new near with from and then".split()
SMALL = """--model tiny --hidden_size 32 --embedding_size 32 --intermediate_size 64 --num_hidden_layers 2
    --vocab_size 300 --generator_hidden_size 32 --pretrain.batch_size 8 --pretrain.max_steps 6
    --pretrain.bf16 false --finetune.bf16 false --pretrain.disable_tqdm --finetune.disable_tqdm""".split()
LEARN = "--arm random --learning_rate 3e-3 --batch_size 16 --dropout 0".split()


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
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def run(script, *flags):
    return load_script(script)([*SMALL, *map(str, flags)])


def weights(folder):
    folder = Path(folder)
    files = [folder / "model.safetensors", *folder.glob("generator/model.safetensors")]
    return {f"{file.relative_to(folder)}:{name}": value for file in files for name, value in load_file(file).items()}


def largest_gap(one, other):
    one, other = weights(one), weights(other)
    assert one.keys() == other.keys()
    return max(float((one[name] - other[name]).abs().max()) for name in one)


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]
