"""Each annotation tool's export is read back as it was written, and what it leaves open is reported or asked about."""

import json

import annotation_samples
import pytest
from annotation_samples import CLASSES, annotation, as_csv, labels_of, task
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import examples, write

from selfpretrain.cli.main import main
from selfpretrain.errors import InputError

WORD = st.sampled_from(
    ["NA", "null", "it's", '"so"', "cafe\u0301", "😀", "👩‍💻", "東京", "a,b", "#1", "O", "=1", "नमस्ते"]
)
WORDS = st.lists(WORD, min_size=1, max_size=5)
TEXT = WORDS.map(lambda words: " ".join(["we", "saw", *words]))
CLASS_ROWS = st.lists(st.tuples(TEXT, st.none() | st.sampled_from(CLASSES).map(lambda name: [name])), max_size=6)
LABEL_SETS = st.lists(st.sampled_from(CLASSES), min_size=1, unique=True).map(sorted)
EACH_CLASS = [(f"about the {name} again", [name]) for name in CLASSES]
SENTENCES = st.lists(
    st.lists(st.tuples(WORDS, st.sampled_from([None, "PER", "LOC"])), min_size=1, max_size=3), max_size=4
)
FIRST = [(["We", "all", "met", "with"], None), (["Ada", "Lee"], "PER"), (["in", "the", "rain"], None)]

FOR_SPANS = [
    annotation_samples.label_studio,
    annotation_samples.label_studio_min,
    annotation_samples.label_studio_csv,
    annotation_samples.prodigy,
    annotation_samples.doccano,
]
FOR_SPANS += [annotation_samples.spacy_tuples, annotation_samples.spacy_source, annotation_samples.spacy_docs]
FOR_CLASSES = [
    *FOR_SPANS,
    annotation_samples.doccano_csv,
    annotation_samples.class_label_parquet,
    annotation_samples.fasttext,
    annotation_samples.fasttext_commas,
]
FOR_CLASSES += [annotation_samples.fasttext_last]
few = settings(max_examples=12)


@pytest.mark.parametrize("tool", [*FOR_CLASSES, annotation_samples.class_folders])
@few
@given(rows=CLASS_ROWS)
def test_classes_are_read_back(tool, rows):
    rows = EACH_CLASS + rows
    found = [(row["text"][0], row["label"] and [row["label"]]) for row in examples(tool(rows))[0]]
    assert sorted(found, key=str) == sorted(rows, key=str) and (
        found == rows or tool is annotation_samples.class_folders
    )


@pytest.mark.parametrize("tool", FOR_CLASSES)
@few
@given(rows=st.lists(st.tuples(TEXT, LABEL_SETS), max_size=6))
def test_several_labels_are_read_back(tool, rows):
    rows = [*EACH_CLASS, ("all three at once", CLASSES), *rows]
    assert [(row["text"][0], row["label"]) for row in examples(tool(rows))[0]] == rows


def with_spans(phrases):
    text, spans = "", []
    for words, name in phrases:
        spans += [[len(text), len(text) + len(" ".join(words)), name]] * bool(name)
        text += " ".join(words) + " "
    return text, spans


@pytest.mark.parametrize("tool", FOR_SPANS)
@few
@given(sentences=SENTENCES)
def test_spans_are_read_back(tool, sentences):
    rows = list(map(with_spans, [FIRST, *sentences]))
    # doccano does not say how it counts an emoji, and some of these rows fit both counts.
    offsets = "characters" if tool is annotation_samples.doccano else None
    found = examples(tool(rows), missing_labels="absent", offsets=offsets)[0]
    assert [(row["raw"], [list(span.values()) for span in row["entities"]]) for row in found] == rows


def tagged(phrases, prefixes):
    """Return (word, tag) pairs. `prefixes` are those of an entity's first, middle and last word, and of a lone word."""
    pairs = []
    for words, name in phrases:
        word_prefixes = (
            [prefixes[3]] if len(words) == 1 else [prefixes[0], *[prefixes[1]] * (len(words) - 2), prefixes[2]]
        )
        pairs += [(word, f"{prefix}{name}" if name else "O") for word, prefix in zip(words, word_prefixes, strict=True)]
    return [*pairs, (".", "O"), (".", "O")]


def conll(sentences, line="{}\t{}\n"):
    return "\n".join("".join(line.format(*pair) for pair in pairs) for pairs in sentences)


def word_rows(sentences, is_filled=False, **dialect):
    rows = [
        {"Sentence #": number if is_filled or not place else "", "Word": word, "POS": "NN", "Tag": tag}
        for number, pairs in enumerate(sentences)
        for place, (word, tag) in enumerate(pairs)
    ]
    return as_csv(rows, **dialect)


def spacy_version_2(sentences):
    records = [{"tokens": [{"orth": word, "ner": tag} for word, tag in pairs]} for pairs in sentences]
    return json.dumps([{"id": 0, "paragraphs": [{"sentences": records}]}])


LAYOUTS = [conll, word_rows, spacy_version_2, lambda sentences: word_rows(sentences, True, delimiter="\t")]
LAYOUTS += [lambda sentences: "-DOCSTART- -X- O\n" + conll(sentences, "{} -X- _ {}\n")]
LAYOUTS += [
    lambda sentences: [dict(zip(("tokens", "tags"), zip(*pairs, strict=True), strict=True)) for pairs in sentences]
]


@pytest.mark.parametrize("layout", LAYOUTS)
@few
@given(sentences=SENTENCES, scheme=st.sampled_from(["B- I- I- B-", "B- M- E- S-", "B- I- L- U-", "B_ I_ E_ S_", ""]))
def test_tags_are_read_back(layout, sentences, scheme):
    apart = [
        [part for phrase in phrases for part in (phrase, (["and", "so"], None))]
        for phrases in [FIRST, FIRST, *sentences]
    ]
    content = layout([tagged(phrases, scheme.split() or [""] * 4) for phrases in apart])
    found = examples("data", content, missing_labels="absent")[0]
    wanted = [tagged(phrases, "B- I- I- B-".split()) for phrases in apart]
    assert [list(zip(row["tokens"], row["label"], strict=True)) for row in found] == wanted


@few
@given(sets=st.lists(st.sets(st.integers(0, 3)), max_size=6), written=st.sampled_from([list, str, "numpy"]))
def test_vectors_are_read_back(sets, written):
    sets = [{0, 2}, *sets]
    vectors = [[int(place in row) for place in range(4)] for row in sets]
    cells = [f"[{'. '.join(map(str, row))}.]" if written == "numpy" else written(row) for row in vectors]
    assert labels_of("a.jsonl", [{"text": "x", "labels": cell} for cell in cells]) == [
        sorted(map(str, row)) for row in sets
    ]


def test_label_studio_takes_the_annotators_majority_and_says_what_it_left_out():
    app, billing = (annotation("", [name]) for name in CLASSES[:2])
    tasks = [
        task("outvoted", app, billing, billing),
        task("tied", app, billing),
        task("settled", app, app, billing | {"ground_truth": True}),
        task("skipped by one", app | {"was_cancelled": True}, billing),
        task("only guessed", predictions=[app]),
        task("left open", annotation("", [])),
    ]
    found, remarks = examples("a.json", json.dumps(tasks))
    assert [row["label"] for row in found] == ["billing", None, "billing", "billing", None, None]
    for number, words in ((1, "majority is used"), (2, "no majority"), (5, "prediction"), (6, "nothing was chosen")):
        assert any(f"record {number}: " in remark and words in remark for remark in remarks)


def test_two_questions_are_asked_about_and_paths_reach_into_records(capsys):
    both = {"result": annotation("", ["app"])["result"] + annotation("", ["high"], "urgency")["result"]}
    name = write("a.json", json.dumps([task("it froze", both)]))
    assert main(["check", name]) == 2 and "topic, urgency. Pick one with --label" in capsys.readouterr().err
    assert main(["check", name, "--label", "urgency"]) == 0 and "JSON, Label Studio" in capsys.readouterr().out
    assert labels_of(name, text_column_names=["data.body"], label_column_name=["urgency"]) == ["high"]

    nested = [{"post": {"body": "it froze"}, "votes": [{"for": "app"}]}]
    found, _ = examples("a.jsonl", nested, text_column_names=["post.body"], label_column_name=["votes.0.for"])
    assert found == [{"text": ["it froze"], "label": "app"}]


def test_label_studios_answers_to_questions_are_no_entities():
    asked = {"id": 1, "data": {"question": "Who?", "text": "Ada left"}}
    tasks = [asked | {"annotations": [annotation("Ada left", [[0, 3, "Answer"]])]}]
    assert labels_of("a.json", json.dumps(tasks)) == [{"text": ["Ada"], "answer_start": [0]}]


def test_prodigys_decisions_on_one_text_are_merged():
    def decided(*decisions):
        keys = ("text", "label", "answer")
        return [
            dict(zip(keys, decision.split(), strict=True)) | {"_view_id": "classification"} for decision in decisions
        ]

    assert labels_of("a.jsonl", decided("x SPAM accept", "y SPAM reject", "z SPAM ignore")) == [
        "SPAM",
        "not SPAM",
        None,
    ]
    assert labels_of("a.jsonl", decided("x A reject", "y A reject", "x B accept")) == ["B", None]
    assert labels_of("a.jsonl", decided("x A accept", "y A reject", "x B accept", "y B reject")) == [["A", "B"], []]

    spans = {"spans": [{"start": 0, "end": 3, "label": "PER"}], "answer": "accept"}
    views = [{"text": f"Ada {view}", "_view_id": view, **spans} for view in ("ner_manual", "ner")]
    assert labels_of("a.jsonl", views) == [["B-PER", "O"], None]
    assert labels_of("a.jsonl", [{"text": "Ada", "_view_id": "choice", "accept": ["app"], **spans}]) == ["app"]


def test_offsets_that_count_an_emoji_twice_are_told_from_the_words_or_by_a_flag():
    def spans_of(text, **options):
        [row], remarks = examples("a.jsonl", [{"text": text, "label": [[3, 5, "x"]]}], **options)
        return row["entities"][0]["start"], " ".join(remarks)

    assert spans_of("😀 Al left")[0] == 2 and spans_of("😀a Al left")[0] == 3
    assert spans_of("😀東京都庁前", offsets="utf-16")[0] == 2 and spans_of("😀東京都庁前", offsets="characters")[0] == 3
    with pytest.raises(InputError, match="line 1: an entity follows an emoji.* --offsets"):
        spans_of("😀東京都庁前")
    [row], _ = examples("a.json", json.dumps([["😀東京都庁前", {"entities": [[3, 5, "x"]]}]]))  # spaCy counts one
    assert row["entities"][0]["start"] == 3


def test_files_that_only_look_like_an_export_are_read_as_plain_tables():
    classes = ["FOOD#PRICE", "FOOD#TASTE", "WINE#PRICE", "WINE#TASTE", "C", "C#"]
    assert labels_of("a.jsonl", [{"text": "x", "label": name} for name in classes]) == classes
    assert labels_of("a.jsonl", [{"text": "x", "labels": ids} for ids in ([0], [0, 1], [1])]) == [
        ["0"],
        ["0", "1"],
        ["1"],
    ]
    assert labels_of("a.csv", "text,label\nit froze,__label__a\nit broke,__label__b\n") == ["a", "b"]
    assert labels_of("a.tsv", "text\tlabel\n好\tO\n坏\tAB\n中\tO\n") == ["O", "AB", "O"]
    for name in ("one", "two"):
        write(f"parts/{name}/rows.txt", f"__label__{name} it froze\n__label__other it broke\n")
    assert labels_of("parts") == ["one", "other", "two", "other"]


def test_a_folder_of_splits_is_not_taken_for_two_classes():
    for split in ("train", "test"):
        write(f"reviews/{split}/good/1.txt", "fine")
    with pytest.raises(InputError, match="holds the splits test, train"):
        examples("reviews")


def test_folders_of_splits_beside_others_and_stray_files():
    for name in ("train_set/good/1.txt", "test_set/good/1.txt", "unsup/1.txt"):
        write(f"all/{name}", "fine")
    with pytest.raises(InputError, match="holds the splits"):
        examples("all")
    write(f"{annotation_samples.class_folders(EACH_CLASS)}/app/Thumbs.db", b"\0\1")
    assert labels_of("folders") == CLASSES


def test_nothing_of_a_label_studio_task_is_dropped_unasked():
    pair = task("", annotation("", ["app"])) | {"data": {"q1": "is it this one", "q2": "or is it that"}}
    assert len(examples("a.json", json.dumps([pair]))[0][0]["text"]) == 2
    all_disagree = task("Ada Lee left", *(annotation("Ada Lee", [[*span, "PER"]]) for span in ((0, 3), (0, 7), (4, 7))))
    assert labels_of("a.json", json.dumps([all_disagree])) == [None]
    flat = [
        record | {"urgent": "yes"} for record in annotation_samples.flat_records([("Ada left", [[0, 3, "PER"]])] * 3)
    ]
    with pytest.raises(InputError, match="topic, urgent"):
        examples("a.json", json.dumps(flat))


def test_prodigy_with_no_label_and_with_a_test_file_that_asks_about_fewer(capsys):
    plain = [{"text": name, "_view_id": "text", "answer": name} for name in ("accept", "reject")]
    assert labels_of("a.jsonl", plain) == labels_of("a.jsonl", label_column_name=["answer"]) == ["accept", "reject"]
    train = write("train.jsonl", [{"text": name, "label": name, "answer": "accept"} for name in CLASSES])
    test = write("test.jsonl", [{"text": "other", "label": "app", "answer": "reject"}])
    assert main(["check", train, "--test_file", test, "--rows"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["label"] is None


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("sentence_id,word,chunk_tag,ner_label\n1,Ada,B-NP,B-PER\n1,left,O,O\n", [["B-PER", "O"]]),
        ("sentence_id,text,label\n1,Ada,B-PER\n1,left,O\n", [["B-PER", "O"]]),
        ("doc_id,word,tag\n1,Ada,B-PER\n,,\n1,left,O\n", [["B-PER"], ["O"]]),
        ("label,text\n__label__a __label__b,it froze\n__label__a,it broke\n", [["a", "b"], ["a"]]),
        ("id,text,label,Comments\n1,it froze,a#b,\n2,it broke,C#,\n3,it is new,,\n", [["a", "b"], ["C#"], None]),
        ([{"text": "Ada left", "label": "a", "ents": [{"start": 0, "end": 3, "label": "PER"}]}], ["a"]),
        ([{"text": "Ada left", "label": "a", "data": {"by": "web"}, "predictions": []}], ["a"]),
    ],
)
def test_similar_layouts_are_told_apart(content, labels):
    assert labels_of("data", content) == labels
