"""The commands that use a trained model."""

import importlib.util
from argparse import Namespace
from typing import Any, get_args

from selfpretrain.cli.data import LABEL_FLAG, RENAME_FLAG, TEXT_FLAG
from selfpretrain.cli.parser import Parser
from selfpretrain.config.schema import Device
from selfpretrain.errors import InputError

MODEL_HELP = "a run's folder, the folder that fit left, an export, or a Hub id"
OVERWRITE_HELP = "also replace a file that this command did not write, but never an input"
OUTPUT_HELP = "a .csv, .tsv or .jsonl file; without it, the rows go to standard output"
DATA_KEYS_TITLE = "reading the file (any other data key of a recipe is a flag too; see docs/data.md)"
LABELLED_FILE_FLAGS = TEXT_FLAG | LABEL_FLAG | RENAME_FLAG


def model_parser(command: str, arguments: str, about: str, file_flags: dict[str, str] | None = None) -> Parser:
    """Return a parser for a command that runs a model. With `file_flags`, the command also reads a FILE."""
    parser = Parser(command, f"{arguments} [--flag value ...]", about)
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--overwrite", action="store_true", help=OVERWRITE_HELP)
    if file_flags:
        parser.add_argument("file", metavar="FILE", help="the rows, in any format that `check` reads")
        parser.list_flags(DATA_KEYS_TITLE, file_flags)
    hardware = add_device_flags(parser)
    hardware.add_argument("--threads", type=int, metavar="N", help="CPU threads; by default, one for each usable core")
    return parser


def add_device_flags(parser: Parser) -> Any:
    """Add --device and --use_cpu, and return their group."""
    group = parser.add_argument_group("hardware")
    group.add_argument("--device", choices=get_args(Device), help="by default, the GPU if there is one")
    group.add_argument("--use_cpu", dest="device", action="store_const", const="cpu", help="the same as --device cpu")
    return group


def add_threshold_flags(parser: Parser) -> None:
    """Add the flags that move the threshold of an answer."""
    group = parser.add_argument_group("answering only when sure, or catching one class")
    group.add_argument("--precision", type=float, metavar="P", help="give only the answers that reach this precision")
    group.add_argument("--min_probability", type=float, metavar="P", help="leave less probable answers empty")
    group.add_argument("--recall", metavar="CLASS=R", help="give one class to enough rows to catch that share of it")


def keywords(options: Namespace, *positional: str) -> dict[str, Any]:
    """Return the parsed options as a dict, without those that the caller passes by position."""
    return {key: value for key, value in vars(options).items() if key not in positional}


def predict(argv: list[str]) -> None:
    about = "Label a file. Every row comes out, in order, with `prediction` and `probability` added to its columns."
    parser = model_parser("predict", "MODEL FILE", about, TEXT_FLAG | RENAME_FLAG)
    parser.add_argument("--output", metavar="FILE", help=OUTPUT_HELP)
    parser.add_argument("--all_probabilities", action="store_true", help="add a column for each class's probability")
    parser.add_argument("--top_k", type=int, metavar="K", help="add the K likeliest classes, as `suggestions`")
    parser.add_argument("--explain", action="store_true", help="add the words that weigh most, as `explanation`")
    add_threshold_flags(parser)
    options, flags = parser.parse_with_keys(argv)
    from selfpretrain.inference.tables import predict_file

    predict_file(options.model, options.file, options.output, flags | keywords(options, "model", "file", "output"))


def embed(argv: list[str]) -> None:
    about = "Write one unit vector for each row, in order."
    parser = model_parser("embed", "MODEL FILE --output FILE", about, TEXT_FLAG)
    parser.add_argument("--output", required=True, metavar="FILE", help="a .npy file")
    parser.add_argument("--fast", action="store_true", help="compute in int8 on a CPU, at about twice the speed")
    options, flags = parser.parse_with_keys(argv)
    from selfpretrain.inference.tables import embed_file

    embed_file(options.model, options.file, options.output, flags | keywords(options, "model", "file", "output"))


def evaluate(argv: list[str]) -> None:
    about = "Score a model on labelled rows, and write result.json and report.html."
    parser = model_parser("evaluate", "MODEL FILE", about, LABELLED_FILE_FLAGS)
    parser.add_argument("--output_dir", metavar="DIR", help="by default, a folder under runs/evaluate")
    parser.add_argument("--against", metavar="MODEL", help="compare with this model, on rows that neither learnt from")
    parser.add_argument("--output", metavar="FILE", help="also write the predictions, to a .csv, .tsv or .jsonl file")
    add_threshold_flags(parser)
    options, flags = parser.parse_with_keys(argv)
    flags |= keywords(options, "model", "file", "output_dir")
    from selfpretrain.inference.evaluation import evaluate_file

    _, findings = evaluate_file(options.model, options.file, options.output_dir, flags)
    print(findings)


def review(argv: list[str]) -> None:
    about = "List the rows whose label is probably wrong, and then the unlabelled rows that are most worth labelling."
    parser = model_parser("review", "MODEL FILE", about, LABELLED_FILE_FLAGS)
    parser.add_argument("--output", metavar="FILE", help=OUTPUT_HELP)
    options, flags = parser.parse_with_keys(argv)
    from selfpretrain.automl.review.review import review_file

    review_file(options.model, options.file, options.output, flags | keywords(options, "model", "file", "output"))


def correct(argv: list[str]) -> None:
    about = "Write a copy of a file with the labels that a person edited or confirmed in the output of `review`."
    parser = Parser("correct", "FILE REVIEWED --output NEW [--flag value ...]", about)
    parser.list_flags(DATA_KEYS_TITLE, LABEL_FLAG)
    parser.add_argument("file", metavar="FILE", help="the file that was reviewed")
    parser.add_argument("reviewed", metavar="REVIEWED", help="the output of review, as a person saved it")
    parser.add_argument("--output", required=True, metavar="NEW", help="a .csv, .tsv, .jsonl or .xlsx file")
    parser.add_argument("--overwrite", action="store_true", help=OVERWRITE_HELP)
    options, flags = parser.parse_with_keys(argv)
    from selfpretrain.automl.review.correction import correct_file

    print(correct_file(options.file, options.reviewed, options.output, flags | {"overwrite": options.overwrite}))


def export(argv: list[str]) -> None:
    about = "Write a model, with its whole blend, to a folder that predicts and serves without torch."
    parser = model_parser("export", "MODEL --output_dir DIR", about)
    parser.add_argument("--output_dir", required=True, metavar="DIR", help="the folder to write")
    exclusive = parser.add_mutually_exclusive_group()
    exclusive.add_argument(
        "--exact", action="store_true", help="keep the blend as it was scored: drop, average and round nothing"
    )
    exclusive.add_argument(
        "--max_latency_ms",
        type=float,
        metavar="MS",
        help="take the best blend that answers one text this fast on this machine",
    )
    exclusive.add_argument("--network_only", action="store_true", help="write only model/ as ONNX, for other tools")
    options = parser.parse_args(argv)
    from selfpretrain.inference.exporting.export import export_model
    from selfpretrain.models.placement import Placement

    trimming = (options.network_only, options.exact, options.max_latency_ms)
    placement = Placement(options.device or "cpu", options.threads)
    print(export_model(options.model, options.output_dir, options.overwrite, *trimming, placement))


def serve(argv: list[str]) -> None:
    from selfpretrain_runtime.serving.settings import Settings

    about = 'Serve a model over HTTP. POST /predict takes {"inputs": [...]}, and the page /docs describes the rest.'
    parser = Parser("serve", "MODEL [--flag value ...]", about)
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--rename", nargs="+", action="extend", metavar="OLD=NEW", help="rename or merge classes")
    add_device_flags(parser)
    Settings.add_flags(parser)
    options = parser.parse_args(argv)
    settings = Settings.of(options)
    if not all(map(importlib.util.find_spec, ("fastapi", "fastapi_offline", "uvicorn"))):
        raise InputError("serve needs the extra `serve`. Install it with: pip install fastapi fastapi-offline uvicorn")
    from selfpretrain.inference.saved import Saved
    from selfpretrain.inference.system import load_system, renamed_as_asked
    from selfpretrain.models.placement import Placement
    from selfpretrain_runtime.serving import server
    from selfpretrain_runtime.serving.predictor import Predictor

    saved = Saved(options.model)
    system = load_system(saved, Placement(options.device, settings.threads))
    server.serve(Predictor(renamed_as_asked(system, options.rename, saved.data_options.rename)), settings)
