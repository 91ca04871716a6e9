"""Files as people save them are read rightly, or there is a question that names the flag."""

import json
import random
import unicodedata

import look_alikes
import pytest
from samples import FILLER, examples, quick_fit, run, stored, topic_rows, write
from transformers import AutoTokenizer

import selfpretrain
from selfpretrain.automl.fit_data import settle_data
from selfpretrain.automl.planning.encoders import is_english
from selfpretrain.config.scripts import load_script
from selfpretrain.errors import InputError


def table(labels, header="text,label"):
    return header + "\n" + "".join(f'some words of row {n},"{label}"\n' for n, label in enumerate(labels))


def combinations(separator):
    rng = random.Random(0)
    return [separator.join(rng.sample(["bug", "ui", "docs", "speed"], rng.randint(1, 3))) for _ in range(80)]


def test_labels_joined_by_line_breaks_are_several_and_spaces_are_asked_about():
    rows, _ = examples("lines.csv", table(combinations("\n")))
    assert {name for row in rows for name in row["label"]} == {"bug", "ui", "docs", "speed"}
    for kind in (None, "multilabel"):
        with pytest.raises(InputError, match="--label_delimiter ' '"):
            examples("spaces.csv", table(combinations(" ")), kind=kind)
    assert examples("spaces.csv", label_delimiter=" ")[0] == rows
    names = ["credit card", "debit card", "very good", "good", "bank account"]
    assert [row["label"] for row in examples("names.csv", table(names * 9))[0]] == names * 9


@pytest.mark.parametrize("joiner", [" / ", " & ", " and ", "、", "，"])
def test_a_label_delimiter_is_used_or_asked_about(joiner):
    if " " in joiner:
        with pytest.raises(InputError, match=f"--label_delimiter ' ?{joiner.strip()} ?'"):
            examples("a.csv", table(combinations(joiner)))
    else:
        rows, _ = examples("a.csv", table(combinations(joiner)))
        assert {name for row in rows for name in row["label"]} == {"bug", "ui", "docs", "speed"}


def test_a_dot_that_may_mark_thousands_is_asked_about():
    amounts = list(range(712, 2400, 17))
    with pytest.raises(InputError, match="--decimal"):
        examples("a.csv", table(f"{amount:,} €".replace(",", ".") for amount in amounts), kind="regression")
    assert [row["label"] for row in examples("a.csv", kind="regression", decimal=",")[0]] == amounts


@pytest.mark.parametrize("form", ["{} kg", "${}k", "Rs.{}", "{}/1000"])
def test_amounts_in_a_unit_are_not_taken_for_classes(form):
    with pytest.raises(InputError, match="Write them as plain numbers"):
        examples("a.csv", table(map(form.format, range(100, 200))))


@pytest.mark.parametrize(
    ("form", "factor"),
    [("US${:.0f}", 7), ("{:.0f} 000 €", 1), ("${:,.2f}", 137.2), ("{:.0f}%", 1), ("<{:.1f}", 0.5), ("{:.0f}", 1)],
)
def test_amounts_with_symbols_and_scales_are_asked_about_and_read_as_numbers(form, factor):
    amounts = [factor * number for number in range(80, 101)] * 6
    with pytest.raises(InputError, match="--kind regression"):
        examples("a.csv", table(map(form.format, amounts)))
    assert [row["label"] for row in examples("a.csv", kind="regression")[0]] == pytest.approx(
        [1000 * amount for amount in amounts] if "000" in form else amounts
    )


def test_an_impossible_question_has_no_answer():
    text = "question,context,answer,is_impossible\nwho left,Ada left,Ada,False\nwho came,Ada left,,True\n"
    assert [row["label"]["text"] for row in examples("q.csv", text)[0]] == [["Ada"], []]


def test_rasas_json_is_read():
    rows = [{"text": "book a table", "intent": "book"}, {"text": "good morning", "intent": "greet"}] * 3
    found, _ = examples(
        "r.json", json.dumps({"rasa_nlu_data": {"common_examples": rows}}), label_column_name=["intent"]
    )
    assert [(row["text"], row["label"]) for row in found] == [([row["text"]], row["intent"]) for row in rows]


def test_a_mostly_empty_column_is_not_taken_for_the_label_and_one_fit_has_one_target():
    rows = [
        row | {"Product": row["label"], "Issue": "xy"[n % 2], "Tags": "old" * (n % 9 == 0)}
        for n, row in enumerate(topic_rows(90))
    ]
    write("c.jsonl", [{key: cell for key, cell in row.items() if key != "label"} for row in rows])
    with pytest.raises(InputError, match="Product"):
        examples("c.jsonl", labels="required")
    with pytest.raises(InputError, match="one target.*run_multitask.py"):
        examples("c.jsonl", label_column_name=["Product", "Issue"])


def test_any_row_of_json_lines_may_bring_a_key():
    rows = [{"text": f"row {number}"} for number in range(5200)] + topic_rows(30)
    found, _ = examples("late.jsonl", rows, labels="required")
    assert sum(row["label"] is not None for row in found) == 30


@pytest.mark.parametrize("word", ["?", "wrong", "todo"])
def test_a_remark_in_checked_is_asked_about(word):
    rows = [row | {"checked": mark} for row, mark in zip(topic_rows(4), ["x", "n", "nein", word], strict=True)]
    with pytest.raises(InputError, match="line 4: its cell in checked is neither"):
        examples("c.jsonl", rows)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Przesyłka dotarła uszkodzona i proszę o zwrot pieniędzy, bo część się zepsuła"),
        ("cp1254", "Siparişim hâlâ gelmedi ve müşteri hizmetlerine ulaşamıyorum, çok kızgınım"),
        ("cp1252", "La livraison était très en retard et le colis a été abîmé, ça coûte 5 €"),
    ],
)
def test_only_western_windows_text_needs_no_flag(encoding, text):
    write("a.csv", f"text;label\n{text};a\n{text}!;b\n".encode(encoding))
    if encoding != "cp1252":
        with pytest.raises(InputError, match="--encoding"):
            examples("a.csv")
    assert examples("a.csv", encoding=None if encoding == "cp1252" else encoding)[0][0]["text"] == [text]


def test_hindi_with_some_english_words_is_not_english():
    rows = [
        {"text": f"मेरा कार्ड अभी तक नहीं आया है कृपया मदद करें {n}" + " the" * (n % 2), "label": "ab"[n % 2]}
        for n in range(60)
    ]
    assert not is_english(settle_data([write("h.jsonl", rows)], {})[1])


def test_text_without_spaces_is_cut_into_pieces_and_a_tokenizer_that_loses_it_is_refused():
    rng = random.Random(0)
    write("dna.jsonl", [{"text": "".join(rng.choices("ACGT", k=1200)), "label": "ab"[n % 2]} for n in range(40)])
    result = run(
        "pretrain_mlm", "--train_file", "dna.jsonl", "--max_steps", 1, "--logging_steps", 1, "--output_dir", "out"
    )
    assert result["unknown_share"] == 0 and result["history"][0]["loss"] > 3
    look_alikes.encoder("english")
    with pytest.raises(InputError, match="turns 100% of this text into"):
        load_script("finetune")(["--train_file", "dna.jsonl", "--model_name_or_path", "english"])


def entity_rows(count, seed, write_row):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        before, name, after = write_row(rng)
        span = {"start": len(before), "end": len(before + name), "label": "name"}
        rows.append({"text": before + name + after, "entities": [span]})
    return rows


def made_up_name(rng, letters="bdklmr"):
    return "".join(rng.choice(letters) + rng.choice("aéiü") for _ in range(3)).title()


def address(rng):
    """Only the line break shows where the name ends."""
    name, street = (" ".join(made_up_name(rng) for _ in range(rng.randint(1, 3))) for _ in range(2))
    return "send to ", name, f"\n{street} today"


def before_a_particle(rng):
    return (
        "어제 ",
        "".join(rng.choices("김박최정민수영준서현", k=3)),
        rng.choice(["에게", "한테", "께서"]) + " 말했다",
    )


@pytest.mark.parametrize("write_row", [address, before_a_particle])
@pytest.mark.slow
def test_entities_end_where_the_training_spans_do_in_either_form_of_unicode(in_this_process, write_row):
    summary = quick_fit(write("t.jsonl", entity_rows(200, 0, write_row)), "--reader_steps", 2)
    assert summary["best"]["score"] > 0.95
    rows = entity_rows(20, 1, write_row)
    for form in ("NFC", "NFD"):
        texts = [unicodedata.normalize(form, row["text"]) for row in rows]
        names = [row["text"][span["start"] : span["end"]] for row in rows for span in row["entities"]]
        found = selfpretrain.predict("out", texts)["entities"]
        cut_out = [
            text[span["start"] : span["end"]] for text, spans in zip(texts, found, strict=True) for span in spans
        ]
        assert cut_out == [unicodedata.normalize(form, name) for name in names]


@pytest.mark.slow
def test_turkish_capitals_get_the_same_answers(in_this_process):
    rng, words = random.Random(0), {"iyi": ["iyi", "sıcak", "ilginç"], "kötü": ["kırık", "pis", "ıslak"]}
    rows = [
        {
            "text": " ".join([*rng.choices(["bir", "çıktı", "için", "ışık"], k=5), rng.choice(words[label])]),
            "label": label,
        }
        for label in list(words) * 80
    ]
    quick_fit(write("t.jsonl", rows))
    texts = [row["text"] for row in rows[:20]]
    capitals = [text.replace("i", "İ").upper() for text in texts]
    small, large = (selfpretrain.predict("out", batch).drop(columns="text") for batch in (texts, capitals))
    assert small.equals(large)
    tokenizer = AutoTokenizer.from_pretrained("out/model")
    assert tokenizer(texts)["input_ids"] == tokenizer(capitals)["input_ids"]


def test_the_limit_on_an_answer_follows_the_training_answers():
    rng = random.Random(0)
    answers = [" ".join(rng.choices(FILLER, k=40)) for _ in range(40)]
    write(
        "q.jsonl",
        [{"question": "what", "context": f"It says : {answer} . End", "answer": answer} for answer in answers],
    )
    run("qa", "--train_file", "q.jsonl", "--arm", "random", "--max_steps", 1, "--output_dir", "out")
    assert stored("out/config.json")["span_decoder"]["max_answer_length"] == 80
    assert settle_data(["q.jsonl"], {})[0].finetune.max_answer_length == 80
