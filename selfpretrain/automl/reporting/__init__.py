"""The end of a fit: its test scores, summary.json, the verdict in words, and report.html.

`fit_summary.conclude` is the entry point.
"""
