"""Each public function here turns one or two downloads into the text of a file that the benchmarks read."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable
from typing import Any

import pandas as pd

WRONG_FORM = (ValueError, KeyError, csv.Error, zipfile.BadZipFile)  # what a function raises for a strange download
SEED = 0
NEWS_CLASSES = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
NEWS_ROWS, QUORA_ROWS, COMPLAINT_ROWS, WINE_TEST_ROWS = 48_313, 22_271, 3000, 1500
SHOPPING_TRAIN_ROWS, SHOPPING_TEST_ROWS = 10_000, 3000
MASKS = {  # in the order of their use
    r"https?://\S+": "URL",
    r"[\w.+-]+@[\w-]+\.[\w.-]*\w": "EMAIL",
    r"(?i)@(?!(?:united|usairways|americanair|southwestair|jetblue|virginamerica|delta)\b)\w+": "@user",
    r"\+?\(?\d(?:[ ().-]{0,2}\d){8,}": "NUMBER",
}
NO_ANSWER = "ANSWERNOTFOUND"  # SubjQA ends each review with it, and points there if the review has no answer


def _table(content: bytes, **options: Any) -> pd.DataFrame:
    """Read a CSV file with every cell as it is written."""
    return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False, **options)


def _lines(content: bytes) -> list[str]:
    return [line.decode() for line in content.splitlines()]


def _csv(frame: pd.DataFrame) -> str:
    return frame.to_csv(index=False, lineterminator="\n")


def _json_lines(rows: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def unix_lines(content: bytes) -> str:
    return content.decode().replace("\r\n", "\n")


def conll_with_tabs(content: bytes) -> str:
    return unix_lines(content).strip().replace(" ", "\t") + "\n\n"


def citations(content: bytes) -> str:
    return _csv(pd.DataFrame(map(json.loads, _lines(content)))[["text", "label"]])


def entailment(content: bytes) -> str:
    """Turn the Hub's layout of RTE back into GLUE's, which names its labels and quotes nothing."""
    frame = _table(content, sep="\t").rename(columns={"idx": "index"})
    frame = frame.replace({"label": {"0": "entailment", "1": "not_entailment"}})
    columns = ["index", "sentence1", "sentence2", "label"]
    return "".join("\t".join(row) + "\n" for row in [columns, *frame[columns].to_numpy()])


def _news(content: bytes) -> pd.DataFrame:
    frame = _table(content, names=["class", "title", "description"])
    labels = [NEWS_CLASSES[number] for number in frame["class"]]
    return pd.DataFrame({"text": frame["title"] + " " + frame["description"], "label": labels})


def news_test(content: bytes) -> str:
    return _json_lines(_news(content).to_dict("records"))


def news_sample(content: bytes) -> str:
    sample = _news(content).drop_duplicates("text").sample(NEWS_ROWS, random_state=SEED)
    return _json_lines(sample.assign(has_title=True).to_dict("records"))


def _pair(first: str, second: str) -> frozenset[str]:
    """Return what identifies two questions, whatever their order, case and quoting."""
    return frozenset(re.sub(r"\W", "", question.lower()) for question in (first, second))


def quora_train(pairs: bytes, dev: bytes) -> str:
    """Put QQP's pairs in the layout of the course's dev file, without broken lines or the pairs that it has."""
    held_out = {_pair(*row) for row in _table(dev, sep="\t")[["sentence1", "sentence2"]].to_numpy()}
    rows = [next(csv.reader([line], delimiter="\t")) for line in _lines(pairs)]  # so that a stray quote spoils one line
    rows = [row for row in rows if len(row) == 6 and row[5] in ("0", "1") and _pair(*row[3:5]) not in held_out]
    rows = [(number, f"qqp{number}", first, second, float(label)) for number, _, _, first, second, label in rows]
    frame = pd.DataFrame(rows[:QUORA_ROWS], columns=["", "id", "sentence1", "sentence2", "is_duplicate"])
    return frame.to_csv(sep="\t", index=False, lineterminator="\n")


def _abstracts(texts: bytes, index: bytes, split: str) -> str:
    """Shuffle one split of Ohsumed. Each line of `index` gives the split and label of that line of `texts`."""
    frame = _table(index, sep="\t", names=["path", "split", "label"])
    frame["text"] = [" ".join(line.split()) for line in _lines(texts)]
    return _csv(frame.loc[frame["split"] == split, ["text", "label"]].sample(frac=1, random_state=SEED))


def abstracts_train(texts: bytes, index: bytes) -> str:
    return _abstracts(texts, index, "training")


def abstracts_test(texts: bytes, index: bytes) -> str:
    return _abstracts(texts, index, "test")


def _shopping(archive: bytes) -> pd.DataFrame:
    """Sample the reviews for both splits, leaving out empty texts, repeats and texts that have both labels."""
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        [name] = [name for name in files.namelist() if name.endswith(".csv")]
        frame = _table(files.read(name))
    labels = frame["label"].map({"0": "negative", "1": "positive"})
    frame = pd.DataFrame({"text": frame["review"].str.strip(), "label": labels}).drop_duplicates()
    frame = frame[frame["text"] != ""].drop_duplicates("text", keep=False)
    return frame.sample(SHOPPING_TRAIN_ROWS + SHOPPING_TEST_ROWS, random_state=SEED)


def shopping_train(archive: bytes) -> str:
    return _csv(_shopping(archive)[:SHOPPING_TRAIN_ROWS])


def shopping_test(archive: bytes) -> str:
    return _csv(_shopping(archive)[SHOPPING_TRAIN_ROWS:])


def _wines(content: bytes) -> pd.DataFrame:
    frame = _table(content)[["description", "price", "country", "province", "variety", "winery", "points"]]
    return frame.drop_duplicates("description").sample(frac=1, random_state=SEED)


def wines_train(content: bytes) -> str:
    return _csv(_wines(content)[WINE_TEST_ROWS:])


def wines_test(content: bytes) -> str:
    return _csv(_wines(content)[:WINE_TEST_ROWS])


def complaints_sample(content: bytes) -> str:
    sample = _table(content).sample(COMPLAINT_ROWS, random_state=SEED).sort_index()
    return sample.to_csv(index=False, lineterminator="\r\n")


def masked_tweets(content: bytes) -> str:
    """Keep five columns, and mask links, addresses, long numbers and all handles but the airlines'."""
    frame = _table(content)[["tweet_created", "airline", "text", "airline_sentiment", "negativereason"]]
    texts = list(frame["text"])
    for pattern, mask in MASKS.items():
        texts = [re.sub(pattern, mask, text) for text in texts]
    return _csv(frame.assign(text=texts))


def answerable_questions(content: bytes) -> str:
    """Gather SubjQA's rows, one for each answer, into a row for each question that has any."""
    spans: dict[tuple[str, str], set[tuple[int, int]]] = {}
    for question, review, indices in _table(content)[["question", "review", "human_ans_indices"]].to_numpy():
        context, (start, end) = review.removesuffix(f" {NO_ANSWER}"), map(int, re.findall(r"\d+", indices))
        if start < end <= len(context):
            spans.setdefault((question, context), set()).add((start, end))
    rows = []
    for (question, context), own in spans.items():
        texts, starts = zip(*((context[start:end], start) for start, end in sorted(own)), strict=True)
        rows.append({"question": question, "context": context, "answers": {"text": texts, "answer_start": starts}})
    return _json_lines(rows)
