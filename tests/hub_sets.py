"""Made-up rows in the schemas of the papers' Hub data sets."""

import io
import random

import yaml
from datasets import ClassLabel, Dataset, Features, List, Value
from samples import TOPICS, question_rows, sentence

TEXT, NUMBER = Value("string"), Value("int32")
ROWS = {
    "train": 60,
    "validation": 12,
    "test": 9,
    "validation_matched": 12,
    "validation_mismatched": 7,
    "test_matched": 9,
}
ENTITIES = """PERSON NORP FAC ORG GPE LOC PRODUCT DATE TIME PERCENT MONEY QUANTITY ORDINAL CARDINAL EVENT WORK_OF_ART
    LAW LANGUAGE""".split()
TAGS = ["O", *(f"{side}-{entity}" for entity in ENTITIES for side in "BI")]


def texts(names):
    return dict.fromkeys(names.split(), TEXT)


def classes(names):
    return ClassLabel(names=names.split(",") if isinstance(names, str) else list(map(str, range(names))))


def glue(columns, label, splits="train validation test!"):
    return texts(columns) | {"label": label, "idx": NUMBER}, splits


SENTENCES = List(
    {"part_id": NUMBER, "words": List(TEXT), "speaker": TEXT, "named_entities": List(ClassLabel(names=TAGS))}
)
ANSWERS = {"text": List(TEXT), "answer_start": List(NUMBER)}
ENTAILMENT = classes("entailment,not_entailment")
# (repository, config): (features, splits). A split with ! has no labels.
SCHEMAS = {
    ("fancyzhx/ag_news", "default"): (
        texts("text") | {"label": classes("World,Sports,Business,Sci/Tech")},
        "train test",
    ),
    ("nyu-mll/glue", "qqp"): glue("question1 question2", classes("not_duplicate,duplicate")),
    ("nyu-mll/glue", "mnli"): glue(
        "premise hypothesis",
        classes("entailment,neutral,contradiction"),
        "train validation_matched validation_mismatched test_matched!",
    ),
    ("nyu-mll/glue", "cola"): glue("sentence", classes("unacceptable,acceptable")),
    ("nyu-mll/glue", "sst2"): glue("sentence", classes("negative,positive")),
    ("nyu-mll/glue", "mrpc"): glue(
        "sentence1 sentence2", classes("not_equivalent,equivalent"), "train validation test"
    ),
    ("nyu-mll/glue", "stsb"): glue("sentence1 sentence2", Value("float32")),
    ("nyu-mll/glue", "qnli"): glue("question sentence", ENTAILMENT),
    ("nyu-mll/glue", "rte"): glue("sentence1 sentence2", ENTAILMENT),
    ("stanfordnlp/sentiment140", "sentiment140"): (
        texts("text date user") | {"sentiment": NUMBER, "query": TEXT},
        "train test",
    ),
    ("google-research-datasets/paws", "unlabeled_final"): (
        {"id": NUMBER} | texts("sentence1 sentence2") | {"label": classes(2)},
        "train validation",
    ),
    ("fancyzhx/dbpedia_14", "dbpedia_14"): ({"label": classes(14)} | texts("title content"), "train test"),
    ("sileod/discovery", "discovery"): glue(
        "sentence1 sentence2", classes("[no-conn],absolutely,also"), "train validation test"
    ),
    ("community-datasets/yahoo_answers_topics", "yahoo_answers_topics"): (
        {"id": NUMBER, "topic": classes("Society & Culture,Health")}
        | texts("question_title question_content best_answer"),
        "train test",
    ),
    ("fancyzhx/amazon_polarity", "amazon_polarity"): (
        {"label": classes("negative,positive")} | texts("title content"),
        "train test",
    ),
    ("rajpurkar/squad", "plain_text"): (texts("id title context question") | {"answers": ANSWERS}, "train validation"),
    ("allenai/swag", "regular"): (
        texts("video-id fold-ind startphrase sent1 sent2 gold-source ending0 ending1 ending2 ending3")
        | {"label": classes(4)},
        "train validation test!",
    ),
    ("Rowan/hellaswag", "default"): (
        {"ind": NUMBER, **texts("activity_label ctx_a ctx_b ctx"), "endings": List(TEXT)}
        | texts("source_id split split_type label"),
        "train validation test!",
    ),
    ("ontonotes/conll2012_ontonotesv5", "english_v4"): (
        {"document_id": TEXT, "sentences": SENTENCES},
        "train validation test",
    ),
    ("Salesforce/wikitext", "wikitext-2-raw-v1"): (texts("text"), "train validation test"),
    ("stanfordnlp/imdb", "plain_text"): (texts("text") | {"label": classes("neg,pos")}, "train test"),
    ("eriktks/conll2003", "conll2003"): (
        {"id": TEXT, "tokens": List(TEXT), "pos_tags": List(classes("DT,NNP"))}
        | {"chunk_tags": List(classes("O,B-NP,I-NP")), "ner_tags": List(classes("O,B-PER,I-PER"))},
        "train validation test",
    ),
    ("SetFit/sst5", "default"): ({"text": TEXT, "label": Value("int64"), "label_text": TEXT}, "train validation test"),
}
SCRIPT_BASED = ("stanfordnlp/sentiment140", "ontonotes/conll2012_ontonotesv5")


def cell(name, feature, number, labelled, dice):
    """A text starts with the name of its column."""
    if name == "label" and feature == TEXT:
        return str(number % 4) if labelled else ""
    if name == "tokens" or name.endswith("_tags"):
        return None  # `tagged_row` fills these in together
    if name in ("label", "topic", "sentiment"):
        return number % getattr(feature, "num_classes", 5) if labelled else -1
    if name == "document_id":
        return f"{'pt/nt' if number % 3 == 0 else 'nw/wsj'}/00/doc_{number}"
    if name == "sentences":
        words = [[*sentence(dice).split(), "Ada", "Byron"] for _ in range(2)]
        return [
            {"part_id": 0, "words": w, "speaker": "-", "named_entities": [0] * (len(w) - 2) + [1, 2]} for w in words
        ]
    if name == "endings":
        return [cell("ending", TEXT, number, labelled, dice) for _ in range(4)]
    return f"{name} {sentence(dice, dice.choice(list(TOPICS)))}" if feature == TEXT else number


def tagged_row(number, dice):
    words = [*sentence(dice).split(), "Ada", "Byron"]
    outside = [0] * (len(words) - 2)
    tags = {"pos_tags": [*outside, 1, 1], "chunk_tags": [*outside, 1, 2], "ner_tags": [*outside, 1, 2]}
    return {"id": str(number), "tokens": words, **tags}


def parquet(rows, features=None, **options):
    buffer = io.BytesIO()
    Dataset.from_list(rows, features and Features(features)).to_parquet(buffer, **options)
    return buffer.getvalue()


def split_file(features, split):
    count, dice = ROWS[split.rstrip("!")], random.Random(split)
    rows = [
        {name: cell(name, kind, n, "!" not in split, dice) for name, kind in features.items()} for n in range(count)
    ]
    if list(features) == ["text"]:  # WikiText has a blank row around each heading
        rows = [row if number % 3 else {"text": ""} for number, row in enumerate(rows)]
    if "tokens" in features:
        rows = [tagged_row(number, dice) for number in range(count)]
    if "answers" in features:
        rows = [row | asked for row, asked in zip(rows, question_rows(count, count), strict=True)]
    return parquet(rows, features)


def publish(hub, repository):
    """As on the Hub: Parquet files named in a card, or else a script, with the Parquet on a branch."""
    files, configs = {}, []
    for (name, config), (features, splits) in SCHEMAS.items():
        if name == repository:
            form = "{}/{}/0000.parquet" if name in SCRIPT_BASED else "{}/{}-00000-of-00001.parquet"
            paths = {split: form.format(config, split.rstrip("!")) for split in splits.split()}
            files |= {path: split_file(features, split) for split, path in paths.items()}
            listed = [{"split": split.rstrip("!"), "path": path} for split, path in paths.items()]
            configs.append({"config_name": config, "data_files": listed})
    if repository in SCRIPT_BASED:
        hub.repos[repository] = {"README.md": b"A script.", f"{repository.partition('/')[2]}.py": b"raise SystemExit"}
        hub.repos[f"{repository}@refs/convert/parquet"] = files | {"other/train/0000.parquet": parquet([{"x": 1}])}
    else:
        hub.repos[repository] = files | {"README.md": f"---\n{yaml.safe_dump({'configs': configs})}---\n".encode()}
