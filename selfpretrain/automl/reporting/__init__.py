"""The end of a fit: its test scores, summary.json, the verdict in words, and report.html.

fit_summary.py       The entry point, `conclude`: chooses model/, and scores everything on the test rows
summary.py           Intervals, paired differences and provenance
label_counts.py      What follows from the labels alone: the score of guessing, and the rare classes
verdict.py           Whether pretraining helped, and the closing message
outside_verdict.py   What a published model added
columns_verdict.py   What the side columns added
page.py, figures.py  report.html
"""
