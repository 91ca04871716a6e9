"""Read a checkpoint's tags as a file's tags are read, whatever their scheme."""

from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import BadRow
from selfpretrain.tasks.tables.tags import TAG, all_tags, as_bio
from selfpretrain_runtime.kinds.tags import Scheme


def in_bio(tags: list[str]) -> tuple[list[str], Scheme | None]:
    """The tags in BIO, and how to get there if they are not."""
    if all(tag == "O" or tag.startswith(("B-", "I-")) for tag in tags):
        return tags, None
    are_bare = not any(TAG.fullmatch(tag) for tag in tags if tag != "O")
    try:
        readings = [[as_bio([before, tag], are_bare)[1] for tag in tags] for before in (*tags, "O")]
    except BadRow:
        raise InputError(f"The model's tags ({', '.join(tags[:10])}) follow no known scheme.") from None
    classes = all_tags(readings[-1])
    return classes, Scheme(tags, [list(map(classes.index, row)) for row in readings])
