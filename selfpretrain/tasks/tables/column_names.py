"""The usual names of columns, as `plain` spells them. Within a list, an earlier name is preferred."""

import re

# Texts and pairs. A LIKELY name counts only if no column has a sure one.
PAIRS = [
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentencea", "sentenceb"),
    ("1string", "2string"),  # MRPC's `#1 String` and `#2 String`
]
TEXTS = ["text", "sentence", "commenttext", "tweet", "utterance"]
LIKELY_TEXTS = "review comment content body message description title question document summary subject query".split()
# Words within a longer heading. One of TEXT_WORDS suggests a text. A last word in NOT_TEXTS suggests anything else.
OTHER_TEXT_WORDS = "answer abstract headline passage context response reply details narrative claim evidence".split()
TEXT_WORDS = {*TEXTS, *LIKELY_TEXTS, *OTHER_TEXT_WORDS}
NOT_TEXTS = "id name company author user customer date time url address city category product source".split()

LABELS = ["label", "labels", "goldlabel"]
LIKELY_LABELS = """class category target sentiment topic intent isduplicate similarity score quality emotion rating
    stars tag tags y classindex polarity""".split()
IDS = ["id", "idx", "ind", "index", "uid", "guid"]

# Named entities
TOKENS = ["tokens", "words"]
NER_TAGS = ["nertags", "tags", "namedentities", "ner"]
TAGS = [*NER_TAGS, "labels", "label"]  # the last two are no sign that a table is one of NER
ENTITIES = ["entities", "spans"]

# Multiple choice
CONTEXTS = ["context", "ctx", "prompt", "question", "premise", "startphrase", "text"]
CHOICE_LISTS = ["choices", "endings", "options"]
CHOICE = re.compile(r"(ending|choice|option|answer|sol)(\d+|[a-h])|[a-h]")  # a column with one choice
ANSWERS = ["label", "answer", "answerkey", "correct", "gold"]

# Question answering
SPANS = ["answers", "answer", "answertext"]  # a passage's spans; NER's are under ENTITIES

# The names by which a reader tells a header from a first row of data
KNOWN = {name for pair in PAIRS for name in pair}.union(
    TEXTS, LIKELY_TEXTS, LABELS, LIKELY_LABELS, IDS, TOKENS, TAGS, CONTEXTS, CHOICE_LISTS, SPANS, ANSWERS
)


def plain(name: str) -> str:
    """Return a column name in lower case, without spaces or punctuation: `Answer Start` gives `answerstart`."""
    return re.sub(r"[\W_]", "", name.casefold())
