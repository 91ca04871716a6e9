"""Commands that run several scripts."""

from pathlib import Path

from selfpretrain.data.task import load_task
from selfpretrain.experiments.arms import Arms
from selfpretrain.experiments.wordnet import glosses_file
from selfpretrain.experiments.worker import Worker
from selfpretrain.recipe.layers import split_command_line
from selfpretrain.recipe.merge import load_recipe
from selfpretrain.storage import write_atomically, write_json


def demo(argv: list[str]) -> None:
    """selfpretrain demo [--output_dir DIR]

    Pretrain on WordNet's glosses, finetune on 2,000 labels, and compare with random weights and with TF-IDF.
    """
    flags = split_command_line(argv)[1]
    folder = Path(flags.pop("output_dir", "runs/demo"))
    given = {"train_file": str(glosses_file()), "test_size": 5000, "max_train_samples": 2000, "objective": "electra"}
    recipe = load_recipe(None, given | flags, "pretrain")
    folder.mkdir(parents=True, exist_ok=True)
    recipe.file = str(folder / "recipe.yaml")
    write_atomically(folder / "recipe.yaml", recipe.to_yaml())
    with Worker() as worker:
        arms = Arms(worker, recipe, load_task(recipe.data, "required"), folder)
        arms.pretrain()
        scores = {
            "self": arms.finetune("self", [1.5e-3, 3e-3, 6e-3], "--model_name_or_path", folder / "pretrain"),
            "random": arms.finetune("random", [1.5e-3, 3e-3, 6e-3], "--init", "random"),
            "tfidf": arms.tfidf("accuracy"),
        }
    arms.keep_as_model(scores["self"])
    write_json(folder / "summary.json", {"format": 1, "metric": "accuracy", "arms": scores})
    for name, arm in scores.items():
        print(f"{name:8}{arm['score']:.1%}")
