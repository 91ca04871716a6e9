"""Write labelled rows in the export format of each annotation tool. Each writer returns its file's name.

A row is a text and its labels: a list of classes, a list of spans, or None if nobody has annotated it.
"""

import csv
import io
import json
from pathlib import Path

import datasets
from samples import examples, write

CLASSES = ["app", "billing", "délai"]


def labels_of(name, content=None, **options):
    """Return the label of each example in a file, after writing `content` to it if that is given."""
    return [row["label"] for row in examples(name, content, **options)[0]]


def as_csv(rows, **dialect):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(dict.fromkeys(key for row in rows for key in row)), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()


def in_utf16(text, offset):
    """Convert a character offset to UTF-16 units, as a browser counts them."""
    return len(text[:offset].encode("utf-16-le")) // 2


def results(text, labels):
    """Return the `value` of each result in a Label Studio annotation."""
    if all(isinstance(label, str) for label in labels):
        return [{"choices": labels}] if labels else []
    return [
        {"start": in_utf16(text, start), "end": in_utf16(text, end), "text": text[start:end], "labels": [name]}
        for start, end, name in labels
    ]


def annotation(text, labels, question="topic", **more):
    return {
        "result": [{"from_name": question, "to_name": "body", "value": value} for value in results(text, labels)],
        **more,
    }


def task(text, *annotations, **more):
    return {"id": 1, "data": {"body": text, "source": "web"}, "annotations": list(annotations), **more}


def label_studio(rows):
    tasks = [task(text, *[] if labels is None else [annotation(text, labels)]) for text, labels in rows]
    return write("export.json", json.dumps(tasks, indent=1))


def flat_records(rows):
    """Yield the records of Label Studio's JSON-MIN and CSV exports."""
    for number, (text, labels) in enumerate(rows):
        record = {"text": text, "id": number, "annotator": 1, "annotation_id": None if labels is None else number}
        values = results(text, labels or [])
        if values and "choices" in values[0]:
            values = labels[0] if len(labels) == 1 else values[0]
        yield record | ({"topic": values} if values else {})


def label_studio_min(rows):
    return write("export.json", json.dumps(list(flat_records(rows))))


def label_studio_csv(rows):
    records = [
        {key: json.dumps(cell) if isinstance(cell, list | dict) else cell for key, cell in record.items()}
        for record in flat_records(rows)
    ]
    return write("export.csv", as_csv(records, quoting=csv.QUOTE_NONNUMERIC))


def has_spans(rows):
    return any(not isinstance(label, str) for _, labels in rows for label in labels or [])


def prodigy(rows):
    def shown(labels):
        if has_spans(rows):
            return {"_view_id": "ner_manual", "spans": [{"start": a, "end": b, "label": name} for a, b, name in labels]}
        return {"_view_id": "choice", "accept": labels, "options": [{"id": name} for name in CLASSES]}

    tasks = [
        {"text": text, "_input_hash": number, **shown(labels or []), "answer": "ignore" if labels is None else "accept"}
        for number, (text, labels) in enumerate(rows)
    ]
    return write("export.jsonl", tasks)


def doccano(rows):
    records = [{"id": n, "text": text, "label": labels or [], "Comments": []} for n, (text, labels) in enumerate(rows)]
    return write("export.jsonl", records)


def doccano_csv(rows):
    records = [
        {"id": n, "text": text, "label": "#".join(labels or []), "Comments": ""}
        for n, (text, labels) in enumerate(rows)
    ]
    return write("export.csv", as_csv(records))


def spacy_pairs(rows):
    def annotations(labels):
        return {"entities": labels} if has_spans(rows) else {"cats": {name: float(name in labels) for name in CLASSES}}

    return [(text, {} if labels is None else annotations(labels)) for text, labels in rows]


def spacy_tuples(rows):
    return write("export.json", json.dumps(spacy_pairs(rows)))


def spacy_source(rows):
    return write("export.txt", f"TRAIN_DATA = {spacy_pairs(rows)!r}\n")


def spacy_docs(rows):
    def as_doc(text, entities=None, **cats):
        spans = (
            {"ents": [{"start": a, "end": b, "label": name} for a, b, name in entities]} if entities is not None else {}
        )
        return {"text": text, "tokens": [{"id": 0, "start": 0, "end": 1}], **spans, **cats}

    return write("export.jsonl", [as_doc(text, **notes) for text, notes in spacy_pairs(rows)])


def class_label_parquet(rows):
    several = any(len(labels or []) > 1 for _, labels in rows)
    ids = [labels and list(map(CLASSES.index, labels)) for _, labels in rows]
    feature = datasets.ClassLabel(names=CLASSES)
    features = datasets.Features(text=datasets.Value("string"), label=datasets.List(feature) if several else feature)
    columns = {"text": [text for text, _ in rows], "label": ids if several else [row[0] if row else -1 for row in ids]}
    datasets.Dataset.from_dict(columns, features).to_parquet("export.parquet")
    return "export.parquet"


def fasttext(rows, layout="{marks}{text}", mark="__label__{} "):
    lines = [layout.format(marks="".join(map(mark.format, labels or [])), text=text) for text, labels in rows]
    return write("export.txt", "\n".join(lines))


def fasttext_commas(rows):
    return fasttext(rows, mark="__label__{} , ")


def fasttext_last(rows):
    return fasttext(rows, "{text} {marks}")


def class_folders(rows):
    for old in Path("folders").glob("*/*"):
        old.unlink()
    for number, (text, labels) in enumerate(rows):
        write(f"folders/{labels[0] if labels else 'unsup'}/{number}.txt", text)
    return "folders"
