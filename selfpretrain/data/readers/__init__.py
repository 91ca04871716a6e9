"""Read a file of any format as a `Table`: a stream of records, each with its line number.

`opening.py` detects the format and calls one of the other modules. `annotation_tools/` then recognises the exports of
labelling tools. A reader never drops a line that it cannot parse: it yields a `BadRow`, which `data/examples.py`
reports.
"""
