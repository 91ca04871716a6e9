"""`selfpretrain prepare`: fill the caches, on a machine that has a network and time to spare."""

import logging

from selfpretrain.config.merge import Recipe
from selfpretrain.data.task import load_task
from selfpretrain.models.files import download_model
from selfpretrain.storage import cache_root
from selfpretrain.tasks import KINDS
from selfpretrain.training.initialization import config_for, load_corpora, tokenizer_for
from selfpretrain.training.runs.objectives import possible_objectives
from selfpretrain.training.runs.run import plan_run

log = logging.getLogger(__name__)


def prepare_recipe(recipe: Recipe) -> None:
    """Download the recipe's data and models, and build its vocabulary and its corpus."""
    settings, encoder = recipe.pretrain, recipe.encoder
    if settings.init != "none" or settings.model_name_or_path:  # the recipe pretrains
        run = plan_run(f"pretrain_{possible_objectives(recipe)[0]}", recipe)
        tokenizer = tokenizer_for(run)
        config_for(run, tokenizer)  # also tells the tokenizer which inputs the model takes
        load_corpora(run, tokenizer)
        generator = (
            encoder.published_generator if run.start == encoder.published and settings.objective == "electra" else None
        )
        for name in filter(None, (run.start, settings.generator_name_or_path or generator)):
            download_model(name)
    # Finetuning needs more only if it does not start from the pretraining above.
    if recipe.finetune.init != "pretrained" or recipe.finetune.model_name_or_path:
        run = plan_run(str(KINDS[load_task(recipe.data, labels="required", quiet=True).kind].script), recipe)
        tokenizer_for(run)
        if run.start:
            download_model(run.start)
    log.info("Prepared in %s", cache_root())
