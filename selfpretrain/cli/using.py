"""Commands that use a trained model."""

from argparse import Namespace
from typing import Any

from selfpretrain.cli.parser import Parser

TEXT_FLAGS = "--text COL ... names the text columns. Any data key is a flag too."
LABEL_FLAGS = "--text COL ... and --label COL name the columns. Any data key is a flag too."


def parser_for(command: str, about: str, file_flags: str | None) -> Parser:
    parser = Parser(command, about, epilog=file_flags)
    parser.add_argument("model", metavar="MODEL", help="a run's folder, the folder that fit left, or a Hub id")
    if file_flags:
        parser.add_argument("file", metavar="FILE")
    parser.add_argument("--overwrite", action="store_true", help="also replace files of yours, but never an input")
    return parser


def parse(parser: Parser, argv: list[str], own: dict[str, Any]) -> tuple[Namespace, dict[str, Any]]:
    """The flags are those that Python's functions take as keywords: `overwrite`, and the data keys."""
    options, flags = parser.with_keys(argv, own | {"overwrite": bool})
    return options, flags | {"overwrite": options.overwrite}


def predict(argv: list[str]) -> None:
    about = "Label a file. Every row comes out, in order, with `prediction` and `probability` added to its columns."
    parser = parser_for("predict", about, TEXT_FLAGS)
    parser.add_argument("--output", help="a .csv, .tsv or .jsonl file; without it, the rows go to standard output")
    parser.add_argument("--all_probabilities", action="store_true", help="add a column for each class")
    parser.add_argument("--min_probability", type=float, metavar="P", help="leave rows that are less sure empty")
    options, flags = parse(parser, argv, {"output": str, "all_probabilities": bool, "min_probability": str})
    from selfpretrain.prediction.tables import predict_file

    predict_file(options.model, options.file, options.output, flags, options.all_probabilities, options.min_probability)


def embed(argv: list[str]) -> None:
    parser = parser_for("embed", "Write one vector of length 1 for each row, in order.", TEXT_FLAGS)
    parser.add_argument("--output", required=True, help="a .npy file")
    options, flags = parse(parser, argv, {"output": str})
    from selfpretrain.prediction.tables import embed_file

    embed_file(options.model, options.file, options.output, flags)


def evaluate(argv: list[str]) -> None:
    parser = parser_for("evaluate", "Score a model on labelled rows. Writes result.json and report.html.", LABEL_FLAGS)
    parser.add_argument("--output_dir", help="by default, a folder under runs/evaluate")
    options, flags = parse(parser, argv, {"output_dir": str})
    from selfpretrain.commands.evaluation import evaluate_file

    print(evaluate_file(options.model, options.file, options.output_dir, flags))


def review(argv: list[str]) -> None:
    about = "List the rows whose label is probably wrong, and then those most worth labelling. The most useful lead."
    parser = parser_for("review", about, LABEL_FLAGS)
    parser.add_argument("--output", help="a .csv, .tsv or .jsonl file; without it, the rows go to standard output")
    options, flags = parse(parser, argv, {"output": str})
    from selfpretrain.commands.review import review_file

    review_file(options.model, options.file, options.output, flags)


def export(argv: list[str]) -> None:
    parser = parser_for("export", "Write a model as ONNX, to run with onnxruntime and tokenizers alone.", None)
    parser.add_argument("--output_dir", required=True, help="for model.onnx, tokenizer.json and config.json")
    parser.add_argument("--network_only", action="store_true", help="even if it is much weaker than the whole system")
    options = parser.parse_args(argv)
    from selfpretrain.commands.export import export_model

    print(export_model(options.model, options.output_dir, options.overwrite, options.network_only))
