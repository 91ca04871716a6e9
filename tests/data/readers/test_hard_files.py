"""Hard files: raw exports, values that look alike, and files at the size limits."""

import gzip
import json
import random

import pytest
from annotation_samples import as_csv
from hypothesis import given
from hypothesis import strategies as st
from samples import examples, topic_rows, write

from selfpretrain.cli.main import main
from selfpretrain.data import vocabulary
from selfpretrain.data.readers import files
from selfpretrain.errors import InputError

POST = st.lists(st.sampled_from(["well, hello", "so,x", "then,y", "", 'a "b", c', "😀,e\u0301"]), max_size=30)


@given(posts=st.lists(POST.map(lambda lines: "\n".join(["start,x", *lines, "end"])), min_size=1, max_size=4))
def test_what_pythons_csv_wrote_is_read_as_written(posts):
    rows = [{"text": text, "label": "xy"[place % 2]} for place, text in enumerate(["a", "b", "c", *posts, "d"])]
    assert examples("a.csv", as_csv(rows))[0] == [row | {"text": [row["text"]]} for row in rows]


def test_two_stray_quote_marks_that_make_a_valid_cell_are_pointed_out():
    [remark] = examples("a.csv", 'text,label\na,x\n"open,x\nb,y\nshut",x\nc,y\n')[1]
    assert "line 3: a quoted cell holds lines that look like rows" in remark


def test_round_thousands_do_not_merge_with_small_numbers():
    content = 'text,label\naa bb,"10,000"\ncc dd,10\nee ff,1.0\n'
    with pytest.raises(InputError, match="10,000 may be .* --kind"):
        examples("a.csv", content)
    assert [row["label"] for row in examples("a.csv", content, kind="classification")[0]] == ["10,000", "10", "1"]
    with pytest.raises(InputError, match="dot in 10.000 .* --decimal"):
        examples("a.csv", "text;label\naa bb;10.000\ncc dd;10\n")


def raw_export():
    return [
        {
            "Firm": f"Bank Number {n} Inc",
            "Story": row["text"] * (n % 3 == 0),
            "Kind": row["label"],
            "Sort": row["label"] * 2,
        }
        for n, row in enumerate(topic_rows(300))
    ]


def test_a_column_of_names_is_not_the_text_and_empty_texts_are_counted_once(capsys):
    assert main(["check", write("a.csv", as_csv(raw_export())), "--label", "Kind"]) == 0
    printed = capsys.readouterr().out
    assert "100 rows, 200 skipped" in printed and "text in Story;" in printed and "warning" not in printed
    assert "lines 3-4, 6-7, 9-10, 12-13, 15-16, ... (200 in all): skipped, no text" in printed


def test_a_column_that_leaks_the_label_gets_a_warning():
    options = {"text_column_names": ["Story", "Sort"], "label_column_name": ["Kind"]}
    assert "the column Sort may give the label away" in examples("a.csv", as_csv(raw_export()), **options)[1][0]


def test_two_texts_are_a_pair_only_if_their_names_say_so():
    def read(first, second):
        return examples("a.jsonl", [{first: row["text"], second: row["text"], "label": "x"} for row in topic_rows(9)])

    assert len(read("s1", "s2")[0][0]["text"]) == len(read("title", "body")[0][0]["text"]) == 2
    with pytest.raises(InputError, match="in story, in verdict, or in both as a pair.*--text"):
        read("story", "verdict")


@pytest.mark.parametrize(("name", "header"), [("a.csv", "text\n"), ("a.txt", "")])
@pytest.mark.parametrize("sentences", [["Ada left.", "So did Bo, at noon."], ["東京へ行く", "大阪へ行く"]])
def test_sentences_to_tag_are_one_a_row(name, header, sentences):
    content = as_csv([{"text": sentence} for sentence in sentences]) if header else "\n".join(sentences)
    assert [" ".join(row["tokens"]) for row in examples(name, content, kind="ner")[0]] == sentences


@pytest.mark.parametrize(("answer", "offset"), [(" Ada", 12), ("Ada", 10), ("Ada ", 15)])
def test_an_answer_that_occurs_twice_is_found_near_its_offset(answer, offset):
    row = {"question": "?", "context": "Ada met the Ada.", "answers": {"text": [answer], "answer_start": [offset]}}
    assert examples("a.jsonl", [row])[0][0]["label"] == {"text": ["Ada"], "answer_start": [12]}


@pytest.mark.parametrize("line", [" \tO", "  O", "\u3000\tO", "\xa0 O"])
def test_a_word_that_is_only_white_space_keeps_its_sentence(line):
    [row, _], remarks = examples("a.conll", f"Ada\tB-PER\n{line}\nleft\tO\n\nBo\tB-PER\n")
    assert row["label"] == ["B-PER", "O", "O"] and not remarks


def test_a_huge_label_and_a_late_extra_cell_are_named_by_line():
    found, remarks = examples("a.csv", "text,label\n" + "a b,0.5\n" * 5001 + "c d,1e25\ne f,1,2\n")
    assert len(found) == 5001
    assert "line 5003: skipped, the label is too large" in remarks[0] and "line 5004: skipped, more cells" in remarks[1]


def test_typed_and_pasted_files_are_read():
    wanted = [{"text": ["a b"], "label": 1.5}, {"text": ["c d"], "label": -2.5}]
    assert examples("a.csv", "```csv\ntext,label\na b,１.５\nc d,−2.5\n```\n") == (wanted, [])
    assert examples("a.jsonl", '{"text": "a b", "label": 1.5},\n{"text": "c d", "label": -2.5,}\n') == (wanted, [])
    with pytest.raises(InputError, match="cannot tell which column is the text"):
        examples("a.csv", "id,label\n1,a\n2,b\n")


def test_limits_are_enforced_before_the_file_is_read_to_its_end(monkeypatch):
    """The files end in damage, which a reader that got so far would report instead."""
    with pytest.raises(InputError, match="50,000 columns, over the limit"):
        examples("a.jsonl", gzip.compress((json.dumps(dict.fromkeys(range(50_000), 0)) + "\n").encode() * 30, 1))
    with pytest.raises(InputError, match="50,000 columns, over the limit"):
        examples("a.csv", ",".join(f"c{number}" for number in range(50_000)) + "\n")
    with pytest.raises(InputError, match="line 1: longer than the limit"):
        examples("a.csv", gzip.compress(b"a" * (files.MAX_LINE + 9_000_000), 1)[:-9])


@pytest.mark.parametrize("content", ["data: " + "[" * 5000 + "]" * 5000, "data: &a {labels: [*a]}"])
def test_an_endless_recipe_is_refused(content, capsys):
    assert main(["check", write("deep.yaml", content)]) == 2 and "nested too deeply" in capsys.readouterr().err


def test_a_recipe_may_end_in_capitals(capsys):
    write("a.jsonl", topic_rows(7))
    assert main(["check", write("X.YAML", "data: {train_file: a.jsonl}")]) == 0 and "7 rows" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["wordpiece", "bpe"])
def test_a_vocabulary_for_a_script_without_spaces_is_trained_on_a_bounded_sample(method, monkeypatch):
    rng, words = random.Random(0), ["สวัสดี", "ขอบคุณ", "อาหาร", "เชียงใหม่"]
    texts = ["".join(rng.choices(words, k=9)) + " english" for _ in range(400)]
    monkeypatch.setattr(vocabulary, "MOST_UNSPACED", 2000)
    sample = list(vocabulary.sample_unspaced_runs(lambda: iter(texts), vocabulary.RUNS)())
    assert 1500 < sum(len(text.removesuffix("english").strip()) for text in sample) < 2200
    tokenizer = vocabulary.train_vocabulary(lambda: iter(texts), method, 400, True, True)
    assert len(tokenizer.tokenize(texts[1])) < len(texts[1]) / 2 and len(tokenizer.tokenize("english")) == 1
