"""Column names whose meaning is obvious."""

import re

PAIRS = [
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentencea", "sentenceb"),
    ("1string", "2string"),
]
TEXTS = ["text", "sentence", "commenttext", "tweet", "utterance"]
LIKELY_TEXTS = "review comment content body message description title question document summary subject query".split()
SECOND_TEXTS = "answer abstract headline passage context response reply details narrative claim evidence".split()
NOT_TEXTS = "id name company author user customer date time url address city category product source".split()
LABELS = ["label", "labels", "goldlabel"]
LIKELY_LABELS = """class category target sentiment topic intent isduplicate similarity score quality emotion rating
    stars tag tags y classindex polarity""".split()
IDS = ["id", "idx", "ind", "index", "uid", "guid"]
TOKENS = ["tokens", "words"]
TAGS = ["nertags", "tags", "namedentities", "ner", "labels", "label"]
ENTITIES = ["entities", "spans"]
CONTEXTS = ["context", "ctx", "prompt", "question", "premise", "startphrase", "text"]
CHOICE_LISTS = ["choices", "endings", "options"]
CHOICE = re.compile(r"(ending|choice|option|answer|sol)(\d+|[a-h])|[a-h]")
SPANS = ["answers", "answer", "answertext"]
ANSWERS = ["label", "answer", "answerkey", "correct", "gold"]

KNOWN = {name for pair in PAIRS for name in pair}.union(
    TEXTS, LIKELY_TEXTS, LABELS, LIKELY_LABELS, IDS, TOKENS, TAGS, CONTEXTS, CHOICE_LISTS, SPANS, ANSWERS
)


def plain(name: str) -> str:
    """Letter case, spaces and punctuation do not tell columns apart."""
    return re.sub(r"[\W_]", "", name.casefold())
