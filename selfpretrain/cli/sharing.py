"""The commands that use the Hugging Face Hub: `push` and `models`."""

from pathlib import Path

from selfpretrain.cli.parser import Parser
from selfpretrain.config.merge import load_recipe
from selfpretrain.config.scripts import stage_of
from selfpretrain.errors import InputError, suggestion

RELEASED_MODELS = ("electra-small", "roberta-base")
RELEASED_DATA = """agnews amazonpolarity conll2012 dbpedia14 discovery hellaswag jigsaw mnli paws qqp sentiment140
    squad_v1.1 swag yahooanswertopics""".split()


def push(argv: list[str]) -> None:
    about = "Upload the model that fit made, a run's model, or an unfinished run's newest checkpoint to the Hub."
    parser = Parser("push", "RUN [--flag value ...]", about, epilog="See docs/hub.md.")
    parser.add_argument("run", metavar="RUN", help="a run's folder, or the folder that fit left")
    parser.add_argument("--hub_model_id", metavar="ID", help="the repository; by default, the name of RUN")
    parser.add_argument(
        "--hub_private_repo", nargs="?", const="true", metavar="false", help="false makes a new repository public"
    )
    parser.add_argument("--hub_revision", metavar="BRANCH", help="the branch to upload to")
    parser.add_argument("--hub_token", metavar="TOKEN", help="by default, the token of `hf auth login` or $HF_TOKEN")
    parser.add_argument(
        "--publish_ngrams",
        action="store_true",
        help="let a public upload include the models that hold hashed n-grams of your text",
    )
    options, unknown = parser.parse_with_keys(argv)
    if unknown:
        parser.error(f"unknown flag --{next(iter(unknown))}")
    from selfpretrain.automl.upload import push_fit
    from selfpretrain.inference.fits.layout import ENSEMBLE_FILE, ENSEMBLE_FOLDER
    from selfpretrain.inference.saved import Saved
    from selfpretrain.records import IDENTITY, read_stored
    from selfpretrain.training.hub.repository import push_run

    flags = {key: value for key, value in vars(options).items() if key.startswith("hub_") and value}
    folder = Path(options.run, "model") if Path(options.run, "model", IDENTITY).is_file() else Path(options.run)
    if not (run := read_stored(folder / IDENTITY)):
        if (folder / ENSEMBLE_FOLDER / ENSEMBLE_FILE).is_file():
            Saved(options.run).stock_model()  # raises an error that says why this fit has no model/
        raise InputError(f"{folder} is not a run's folder: it has no {IDENTITY}.")
    stage = stage_of(run["script"])
    settings = load_recipe(str(folder / "recipe.yaml"), flags, stage).stage(stage).trainer_settings
    if folder != Path(options.run):  # a fit, whose repository is not to be named after its run in model/
        settings.hub_model_id = settings.hub_model_id or Path(options.run).resolve().name
    if Path(options.run, ENSEMBLE_FOLDER, ENSEMBLE_FILE).is_file():
        push_fit(Path(options.run), settings, options.publish_ngrams)
    else:
        push_run(folder, settings)


def models(argv: list[str]) -> None:
    about = "List or download the 28 models that Krishna et al. (2023) released. `--arm released` finetunes them."
    parser = Parser("models", "[NAME ...] [--model MODEL]", about)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a data set or a full Hub id, whose models to download"
    )
    parser.add_argument("--model", choices=RELEASED_MODELS, help="only the models of this architecture")
    options = parser.parse_intermixed_args(argv)
    names = options.names
    architectures = [options.model] if options.model else RELEASED_MODELS
    prefixes = [
        load_recipe(None, {"model": model}, "finetune", check_trainer=False).encoder.released_prefix
        for model in architectures
    ]
    released = {f"{prefix}{data}": data for prefix in prefixes for data in RELEASED_DATA}
    if not names:
        print("\n".join(released))
    for name in names:
        if not (found := [model for model, data in released.items() if name in (model, data)]):
            raise InputError(f"{name} is not among the released models.{suggestion(name, RELEASED_DATA)}")
        from selfpretrain.models.files import download_model

        for model in found:
            print(f"{model}\t{download_model(model)}")
