"""Commands that use a trained model."""

import importlib.util
from argparse import Namespace
from typing import Any, get_args

from selfpretrain.cli.parser import Parser
from selfpretrain.config.schema import Device
from selfpretrain.errors import InputError

MODEL = "a run's folder, the folder that fit left, an export, or a Hub id"
OVERWRITE = "also replace files of yours, but never an input"
TEXT_FLAGS = "--text COL ... names the text columns. Any data key is a flag too."
LABEL_FLAGS = "--text COL ... and --label COL name the columns. Any data key is a flag too, such as --rename OLD=NEW."


def parser_for(command: str, about: str, file_flags: str | None) -> Parser:
    parser = Parser(command, about, epilog=file_flags)
    parser.add_argument("model", metavar="MODEL", help=MODEL)
    if file_flags:
        parser.add_argument("file", metavar="FILE")
    parser.add_argument("--overwrite", action="store_true", help=OVERWRITE)
    add_device(parser)
    parser.add_argument("--threads", type=int, metavar="N", help="by default, one for each core that it may use")
    return parser


def add_device(parser: Parser) -> None:
    parser.add_argument("--device", choices=get_args(Device), help="by default, the GPU if there is one")
    parser.add_argument("--use_cpu", dest="device", action="store_const", const="cpu", help="as --device cpu")


def parse(parser: Parser, argv: list[str], own: dict[str, Any]) -> tuple[Namespace, dict[str, Any]]:
    """The flags are those that Python's functions take as keywords: `overwrite`, the device, and the data keys."""
    options, flags = parser.with_keys(argv, own | {"overwrite": bool, "device": str, "use_cpu": bool, "threads": str})
    return options, flags | {key: getattr(options, key) for key in ("overwrite", "device", "threads") if key in options}


def add_limits(parser: Parser) -> dict[str, Any]:
    """Returns the flags' types for `parse`."""
    parser.add_argument("--precision", type=float, metavar="P", help="give only the answers that reach this precision")
    parser.add_argument("--min_probability", type=float, metavar="P", help="leave rows that are less sure empty")
    return {"precision": str, "min_probability": str}


def predict(argv: list[str]) -> None:
    about = "Label a file. Every row comes out, in order, with `prediction` and `probability` added to its columns."
    parser = parser_for("predict", about, TEXT_FLAGS)
    parser.add_argument("--output", help="a .csv, .tsv or .jsonl file; without it, the rows go to standard output")
    parser.add_argument("--all_probabilities", action="store_true", help="add a column for each class")
    parser.add_argument("--top_k", type=int, metavar="K", help="add the likeliest classes, as `suggestions`")
    parser.add_argument("--explain", action="store_true", help="add the words that weigh most, as `explanation`")
    wishes = add_limits(parser) | {"all_probabilities": bool, "top_k": str, "explain": bool}
    options, flags = parse(parser, argv, wishes | {"output": str})
    from selfpretrain.inference.tables import predict_file

    predict_file(options.model, options.file, options.output, flags | {key: getattr(options, key) for key in wishes})


def embed(argv: list[str]) -> None:
    parser = parser_for("embed", "Write one vector of length 1 for each row, in order.", TEXT_FLAGS)
    parser.add_argument("--output", required=True, help="a .npy file")
    options, flags = parse(parser, argv, {"output": str})
    from selfpretrain.inference.tables import embed_file

    embed_file(options.model, options.file, options.output, flags)


def evaluate(argv: list[str]) -> None:
    parser = parser_for("evaluate", "Score a model on labelled rows. Writes result.json and report.html.", LABEL_FLAGS)
    parser.add_argument("--output_dir", help="by default, a folder under runs/evaluate")
    parser.add_argument("--against", metavar="OTHER_MODEL", help="compare with it, on rows that neither learnt from")
    parser.add_argument("--output", help="also write the predictions, to a .csv, .tsv or .jsonl file")
    own = add_limits(parser) | {"against": str, "output": str}
    options, flags = parse(parser, argv, own | {"output_dir": str})
    flags |= {key: getattr(options, key) for key in own}
    from selfpretrain.inference.evaluation import evaluate_file

    print(evaluate_file(options.model, options.file, options.output_dir, flags))


def review(argv: list[str]) -> None:
    about = "List the rows whose label is probably wrong, and then those most worth labelling. The most useful lead."
    parser = parser_for("review", about, LABEL_FLAGS)
    parser.add_argument("--output", help="a .csv, .tsv or .jsonl file; without it, the rows go to standard output")
    options, flags = parse(parser, argv, {"output": str})
    from selfpretrain.automl.review.review import review_file

    review_file(options.model, options.file, options.output, flags)


def correct(argv: list[str]) -> None:
    about = "Put the labels that a person edited or marked in the output of `review` back into a copy of the file."
    parser = Parser("correct", about, epilog="--label COL names the label column. Any data key is a flag too.")
    parser.add_argument("file", metavar="FILE", help="the file that was reviewed")
    parser.add_argument("reviewed", metavar="REVIEWED", help="the output of review, as a person saved it")
    parser.add_argument("--output", required=True, metavar="NEW", help="a .csv, .tsv, .jsonl or .xlsx file")
    parser.add_argument("--overwrite", action="store_true", help=OVERWRITE)
    options, flags = parse(parser, argv, {"output": str})
    from selfpretrain.automl.review.correction import correct_file

    print(correct_file(options.file, options.reviewed, options.output, flags))


def export(argv: list[str]) -> None:
    parser = parser_for("export", "Write the whole system to a folder that predicts and serves without torch.", None)
    parser.add_argument("--output_dir", required=True)
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--exact", action="store_true", help="keep every member, and keep it in float32")
    how.add_argument("--max_latency_ms", type=float, metavar="MS", help="take the best system that is this fast here")
    how.add_argument("--network_only", action="store_true", help="write only the stock network, for other tools")
    own = parser.parse_args(argv)
    from selfpretrain.inference.exporting.export import export_model
    from selfpretrain.inference.placement import Placement

    limits, placement = (own.network_only, own.exact, own.max_latency_ms), Placement(own.device or "cpu", own.threads)
    print(export_model(own.model, own.output_dir, own.overwrite, *limits, placement))


def serve(argv: list[str]) -> None:
    from selfpretrain_runtime.serving.settings import Settings

    parser = Parser("serve", 'Answer POST /predict, with a body of {"inputs": [...]}. The page /docs has the rest.')
    parser.add_argument("model", metavar="MODEL", help=MODEL)
    parser.add_argument("--rename", nargs="+", action="extend", metavar="OLD=NEW", help="rename or merge classes")
    add_device(parser)
    Settings.add_flags(parser)
    settings = Settings.of(options := parser.parse_args(argv))
    if not all(map(importlib.util.find_spec, ("fastapi", "fastapi_offline", "uvicorn"))):
        raise InputError("serve needs the extra `serve`. Install it with: pip install fastapi fastapi-offline uvicorn")
    from selfpretrain.inference.placement import Placement
    from selfpretrain.inference.saved import Saved
    from selfpretrain.inference.system import load_system, renamed_as_asked
    from selfpretrain_runtime.serving import server
    from selfpretrain_runtime.serving.predictor import Predictor

    system = load_system(saved := Saved(options.model), Placement(options.device, settings.threads))
    server.serve(Predictor(renamed_as_asked(system, options.rename, saved.data_options.rename)), settings)
