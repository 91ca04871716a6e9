"""benchmarks/fetch_data fills a data folder, here from a mirror on disk whose rows are made up."""

import gzip
import hashlib
import io
import json
import re
import runpy
import zipfile
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
COMMAND = ROOT / "benchmarks/fetch_data"


class Mirror:
    """A mirror serves what a test puts at the places that the table of sources names."""

    def __init__(self, command, folder):
        self.main, self.folder, self.sources = command["main"], folder, command["read_sources"]()
        self.main.__globals__["read_sources"] = lambda: self.sources

    def serve(self, name, *contents):
        for url, content in zip(self.sources[name].urls(str(self.folder)), contents, strict=True):
            Path(url).parent.mkdir(parents=True, exist_ok=True)
            Path(url).write_bytes(content if isinstance(content, bytes) else content.encode())

    def fetch(self, *names):
        """Run the command with only these files in its table, and return their texts."""
        self.sources = {name: self.sources[name] for name in names}
        self.main(["--mirror", self.folder.as_uri()])
        contents = {name: Path("data", name).read_bytes() for name in names}
        return [(gzip.decompress(own) if name.endswith(".gz") else own).decode() for name, own in contents.items()]

    def expect(self, name, text):
        self.sources[name].sha256 = hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(COMMAND)
    return Mirror(runpy.run_path(str(COMMAND / "__main__.py")), tmp_path / "mirror")


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def files_that_benchmarks_name():
    code = [file for file in (ROOT / "benchmarks").rglob("*.*") if file.suffix in (".py", ".yaml")]
    code += [ROOT / f"recipes/studies/{name}.yaml" for name in ("equal_size", "miniature")]
    text = "".join(file.read_text() for file in code if COMMAND not in file.parents)
    names = set(re.findall(r'(?:"|\bdata/)(\w+/[\w.-]+\.(?:csv|tsv|jsonl?|conll|annotated|txt|gz))\b', text))
    for folder, *pair in re.findall(r'\bfiles\(\s*"(\w+)", "(\S+)", "(\S+)"', text):
        names |= {f"{folder}/{name}" for name in pair}
    return names


def test_the_table_has_every_file_that_the_benchmarks_name(mirror):
    one_of_each_spelling = {"goemotions/dev.tsv", "codah/test.tsv", "wikitext2/valid.txt"}
    assert one_of_each_spelling <= files_that_benchmarks_name() <= set(mirror.sources)


def test_each_source_is_pinned_and_is_either_checked_or_made_by_a_function(mirror):
    for source in mirror.sources.values():
        assert all(re.match(r"/[\w-]+/[\w-]+/[0-9a-f]{40}/\w", url) for url in source.urls(""))
        assert hasattr(mirror.main.__globals__["conversions"], source.make) if source.make else source.sha256


def test_only_the_named_folder_is_fetched_and_a_second_run_keeps_it(mirror, capsys):
    for name in ("banking77/train.csv", "banking77/test.csv"):
        mirror.serve(name, f"text\r\n{name}\r\n")
        mirror.expect(name, f"text\r\n{name}\r\n")
    for host in (mirror.folder, mirror.folder / "gone"):
        mirror.main(["--data", "here", "--only", "banking77", "--mirror", host.as_uri()])
    assert sorted(file.name for file in Path("here").rglob("*")) == ["banking77", "test.csv", "train.csv"]
    assert Path("here/banking77/test.csv").read_bytes() == b"text\r\nbanking77/test.csv\r\n"
    assert capsys.readouterr().out.splitlines()[::2] == [
        "banking77/test.csv: fetched; the same data as in the docs",
        "banking77/test.csv: already there; the same data as in the docs",
    ]


def test_a_file_that_differs_is_reported_by_every_run(mirror, capsys):
    mirror.serve("sst2/dev.tsv", "other rows")
    for state in ("fetched", "already there"):
        with pytest.raises(SystemExit, match="Missing or different: sst2/dev.tsv"):
            mirror.fetch("sst2/dev.tsv")
        assert f"sst2/dev.tsv: {state}, but DIFFERS from the docs' data" in capsys.readouterr().out


def test_a_failure_leaves_no_file_and_does_not_stop_the_rest(mirror, capsys):
    mirror.serve("agnews/test.jsonl", "<html>Sign in</html>")
    mirror.serve("sst2/dev.tsv", "rows")
    mirror.expect("sst2/dev.tsv", "rows")
    with pytest.raises(SystemExit, match=r"Missing or different: agnews/test.jsonl, rte/dev.tsv\. "):
        mirror.fetch("agnews/test.jsonl", "rte/dev.tsv", "sst2/dev.tsv")
    strange, missing, _ = capsys.readouterr().out.splitlines()
    assert "NOT FETCHED" in strange and "test.csv is not in the expected form" in strange
    assert missing.startswith(f"rte/dev.tsv: NOT FETCHED: cannot download {mirror.folder.as_uri()}/")
    assert [file.name for file in Path("data").rglob("*") if file.is_file()] == ["dev.tsv"]


@pytest.mark.parametrize(
    ("name", "served", "made"),
    [
        ("cs224n/sts-dev.csv", "\tid\r\n7\tab\r\n", "\tid\n7\tab\n"),
        ("mit_restaurant/test.conll", "hot O\nsoup B-Dish\n\nnow O", "hot\tO\nsoup\tB-Dish\n\nnow\tO\n\n"),
        ("agnews/test.jsonl", '"4","Moon","It is ""up"""\n', '{"text": "Moon It is \\"up\\"", "label": "Sci/Tech"}\n'),
        ("scicite/dev.csv", '{"text": "a\\nb", "label": "method", "metadata": {}}\n', 'text,label\n"a\nb",method\n'),
        (
            "rte/dev.tsv",
            'sentence1\tsentence2\tlabel\tidx\n"""Go"", I said"\tI sat\t1\t0\n',
            'index\tsentence1\tsentence2\tlabel\n0\t"Go", I said\tI sat\tnot_entailment\n',
        ),
    ],
)
def test_a_conversion_that_keeps_every_row(mirror, name, served, made):
    mirror.serve(name, served)
    mirror.expect(name, made)
    assert mirror.fetch(name) == [made]


def test_news_is_sampled_and_called_derived(mirror, capsys):
    mirror.serve("agnews/train.jsonl", "".join(f'"2","Cup {n // 2}","Won"\n' for n in range(97_000)))
    rows = [json.loads(line) for line in mirror.fetch("agnews/train.jsonl")[0].splitlines()]
    assert len(rows) == len({row["text"] for row in rows}) == 48_313
    assert rows[0] == {"text": rows[0]["text"], "label": "Sports", "has_title": True}
    assert "scores on it will differ a little from the docs'" in capsys.readouterr().out


def test_quora_loses_broken_lines_and_the_pairs_of_its_test_file(mirror):
    pairs = '1\t2\t3\t"Torn?\tYes? 0\n4\t5\t6\tWhy?\t"Is ""x"" y?"\t0\n7\t8\t9\t"A ""b""?"\tC?\t1\n'
    dev = '\tid\tsentence1\tsentence2\tis_duplicate\r\n0\tf\t"""Is """"x"""" y?"""\tWhy?\t0.0\r\n'
    mirror.serve("cs224n/quora-train-derived.csv", pairs, dev)
    assert mirror.fetch("cs224n/quora-train-derived.csv") == [
        '\tid\tsentence1\tsentence2\tis_duplicate\n7\tqqp7\t"A ""b""?"\tC?\t1.0\n'
    ]


def test_abstracts_get_the_split_and_label_of_their_line(mirror):
    mirror.serve("ohsumed/test.csv.gz", "Flu.  It spreads. \nGout.  It hurts. ", "a\ttest\tC01\nb\ttraining\tC23\n")
    texts = mirror.fetch("ohsumed/train.csv.gz", "ohsumed/test.csv.gz")
    assert texts == ["text,label\nGout. It hurts.,C23\n", "text,label\nFlu. It spreads.,C01\n"]


def test_shopping_splits_share_no_text_and_have_no_doubtful_one(mirror):
    rows = "cat,label,review\n书,1,\n书,1,不定\n书,0,不定\n" + "".join(
        f"书,{n % 2},评{n}\n" for n in [0, *range(13_000)]
    )
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        files.writestr("online_shopping_10_cats.csv", rows)
    mirror.serve("zh_shopping/train.csv", archive.getvalue())
    train, test = map(table, mirror.fetch("zh_shopping/train.csv", "zh_shopping/test.csv"))
    assert (len(train), len(test)) == (10_000, 3000)
    assert dict(pd.concat([train, test]).to_numpy()) == {
        f"评{n}": "positive" if n % 2 else "negative" for n in range(13_000)
    }


def test_wines_are_split_without_repeats_or_tasters(mirror):
    rows = "".join(f'{n},Peru,"Dry, {n}",87,,Ica,Ann,Malbec,Sol\n' for n in [0, *range(1510)])
    mirror.serve("wine/test.csv.gz", "id,country,description,points,price,province,taster_name,variety,winery\n" + rows)
    train, test = map(table, mirror.fetch("wine/train.csv.gz", "wine/test.csv.gz"))
    assert (len(train), len(test), len({*train["description"], *test["description"]})) == (10, 1500, 1510)
    assert list(test.iloc[0, 1:]) == ["", "Peru", "Ica", "Malbec", "Sol", "87"]


def test_complaints_are_sampled_alike_each_time_and_stay_as_written(mirror):
    name, rows = "complaints/complaints.csv", "".join(f'"a\nb",N/A,02139,{n}\r\n' for n in range(3100))
    mirror.serve(name, "Narrative,Disputed,ZIP,ID\r\n" + rows)
    [text] = mirror.fetch(name)
    Path("data", name).unlink()
    assert mirror.fetch(name) == [text] and text.count('\r\n"a\nb",N/A,02139,') == len(table(text)) == 3000


def test_tweets_are_masked(mirror):
    tweet = "@United @united_fan see http://t.co/a or ann@example.com. Call (555) 010-0199 on flight 1230"
    header = "airline_sentiment,negativereason,airline,name,text,tweet_created\n"
    mirror.serve("airline/tweets.csv.gz", f"{header}neutral,,United,ann,{tweet},24-02-2015 11:35\n")
    assert mirror.fetch("airline/tweets.csv.gz")[0].splitlines() == [
        "tweet_created,airline,text,airline_sentiment,negativereason",
        "24-02-2015 11:35,United,@United @user see URL or EMAIL. Call NUMBER on flight 1230,neutral,",
    ]


def test_questions_gather_their_answers_and_those_with_none_are_dropped(mirror):
    asked = [("Loud?", (11, 15)), ("Loud?", (0, 15)), ("Loud?", (11, 15)), ("Loud?", (17, 31)), ("Red?", (17, 31))]
    rows = "".join(f'{question},It is very loud. ANSWERNOTFOUND,"{span}"\n' for question, span in asked)
    mirror.serve("subjqa/test.jsonl.gz", "question,review,human_ans_indices\n" + rows)
    assert json.loads(mirror.fetch("subjqa/test.jsonl.gz")[0]) == {
        "question": "Loud?",
        "context": "It is very loud.",
        "answers": {"text": ["It is very loud", "loud"], "answer_start": [0, 11]},
    }
