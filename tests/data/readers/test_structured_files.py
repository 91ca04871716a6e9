"""Files for NER, QA and multiple choice."""

import json

import pytest
from samples import examples, question_rows, write

from selfpretrain.config.schema import Data
from selfpretrain.data.corpus.sequences import corpus_texts
from selfpretrain.data.task import load_task
from selfpretrain.errors import InputError

WORDS, BIO = ["#Ann", "Lee", "Bo", "in", "Rome"], ["B-PER", "I-PER", "B-PER", "O", "B-LOC"]
SCHEMES = {
    "BIO": BIO,
    "IOB1": ["I-PER", "I-PER", "B-PER", "O", "I-LOC"],
    "BIOES": ["B-PER", "E-PER", "S-PER", "O", "S-LOC"],
}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("line", ["{word}\t{tag}", "{word} NNP B-NP {tag}", "{number}\t{word}\t{tag}\tO"])
def test_conll_layouts_give_the_same_sentences(scheme, line):
    lines = [
        line.format(number=n, word=w, tag=t) for n, (w, t) in enumerate(zip(WORDS, SCHEMES[scheme], strict=True), 1)
    ]
    sentence = "\r\n".join(lines)
    found, remarks = examples("data", f"-DOCSTART- -X- O\n\n# sent_id = 1\n{sentence}\n \t\n{sentence}")
    assert found == [{"tokens": WORDS, "label": BIO}] * 2 and not remarks


def test_ontonotes_brackets_hub_documents_and_numbered_tags():
    cells = ["(PER*", "*)", "(PER)", "*", "(LOC)"]
    lines = [
        f"doc 0 {n}  {word} NN * - - - - {cell} * -" for n, (word, cell) in enumerate(zip(WORDS, cells, strict=True))
    ]
    expected = ([{"tokens": WORDS, "label": BIO}], [])
    assert (
        examples("a.gold_conll", "#begin document (doc); part 000\n" + "\n".join(lines) + "\n\n#end document\n")
        == expected
    )
    document = {"document_id": "d", "sentences": [{"words": WORDS, "named_entities": [1, 2, 1, 0, 3]}]}
    with pytest.raises(InputError, match="--labels"):
        examples("a.jsonl", [document])
    task = load_task(Data(train_file=["a.jsonl"], labels=["O", "B-PER", "I-PER", "B-LOC"]), "required")
    assert task.splits["train"].labels == [BIO]


def test_a_tag_outside_the_scheme_is_reported_by_its_line():
    found, remarks = examples("a.conll", "Rome\tB-LOC\n\n" * 9 + "in\tO\nRome\tLOC\n")
    assert len(found) == 9 and remarks[0].startswith("a.conll, line 20: skipped, its sentence has a tag outside")


def test_nested_and_flat_squad_agree():
    rows = question_rows(6, unanswerable=0.4)
    paragraphs = [
        {
            "context": row["context"],
            "qas": [
                {
                    "id": row["id"],
                    "question": row["question"],
                    "answers": [
                        {"text": text, "answer_start": start}
                        for text, start in zip(*row["answers"].values(), strict=True)
                    ],
                }
            ],
        }
        for row in rows
    ]
    nested = examples("nested.json", json.dumps({"version": "2", "data": [{"paragraphs": paragraphs}]}, indent=1))
    assert nested == examples("flat.jsonl", rows)
    assert [example["label"] for example in nested[0]] == [row["answers"] for row in rows]


def test_a_wrong_offset_is_repaired_only_when_there_is_one_place_for_it():
    def row(name, text):
        return {
            "id": name,
            "question": "?",
            "context": "ab cd ab",
            "answers": {"text": [text], "answer_start": [3 if text == "ab" else 1]},
        }

    found, remarks = examples("a.jsonl", [row("once", "cd"), row("twice", "ab"), row("never", "x"), *question_rows(3)])
    assert len(found) == 4 and found[0]["label"] == {"text": ["cd"], "answer_start": [3]}
    assert [remark.split(": ")[1] for remark in remarks] == ["id once", "skipped, id twice", "skipped, id never"]


@pytest.mark.parametrize(
    "content",
    [
        ",startphrase,sent1,sent2,ending0,ending1,ending2,label\n0,x,It rains.,She,runs.,sits.,sings.,1\n",
        [
            {
                "ind": 3,
                "ctx_a": "x",
                "ctx": "It rains.",
                "endings": ["She runs.", "She sits.", "She sings."],
                "label": "1",
            }
        ],
        "context,ending2,ending0,ending1,label\nIt rains.,She sings.,She runs.,She sits.,1\n",
        "question,A,B,C,D,answer\nIt rains.,She runs.,She sits.,She sings.,,b\n",
        "context;option 1;option 2;option 3;answer\nIt rains.;She runs.;She sits.;She sings.;She sits.\n",
    ],
)
def test_choice_layouts(content):
    expected = {"context": "It rains.", "choices": ["She runs.", "She sits.", "She sings."], "label": 1}
    assert examples("data", content) == ([expected], [])


def test_an_answer_outside_the_choices_is_reported():
    found, remarks = examples("a.jsonl", [{"context": "c", "choices": ["x", "y"], "label": n} for n in (0, 1, 2, 0)])
    assert len(found) == 3 and remarks == ["a.jsonl, line 3: skipped, the answer is not one of the choices"]


def test_each_kind_of_task_gives_its_text_to_the_corpus():
    def corpus(rows):
        return list(
            corpus_texts(load_task(Data(train_file=[write("a.jsonl", rows)], validation_size=0), "unused").corpus)
        )

    assert corpus([{"question": q, "context": "p"} for q in "ab"]) == [["p"], ["a"], ["b"]]
    assert corpus([{"ctx": "c", "endings": ["x", "y"], "label": 0}]) == [["c", "x", "y"]]
    assert corpus([{"tokens": ["a", "b"], "ner_tags": ["O", "O"]}]) == [["a b"]]


def test_answers_count_from_one_when_the_choices_are_in_a_map():
    rows = [{"question": f"q {n}", "choices": {"text": ["a", "b", "c"]}, "answer": 1 + n % 3} for n in range(12)]
    found, remarks = examples("a.jsonl", rows, kind="choice")
    assert [row["label"] for row in found] == [0, 1, 2] * 4 and not remarks
