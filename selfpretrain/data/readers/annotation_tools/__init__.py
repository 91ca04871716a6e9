"""Read the formats that labelling tools write, with one module for each tool.

`recognition.py` detects the tool. Its module collects every annotator's answers in an `answers.Export`, and
`answers.export_table` merges them into one label for each text.
"""
