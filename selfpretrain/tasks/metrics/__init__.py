"""What all kinds of task share in scoring. Each kind's own metrics are with that kind, one folder up.

scored_split.py      `Scored`, the metrics and predictions of one split, and how they are saved.
offline_metrics.py   The `evaluate` metrics, defined here so that they need no download.
calibration.py       The validation loss, and the temperature that minimises it.
decision_rules.py    The threshold, or the offsets of the classes, that serve the user's metric.
comparison.py        Confidence intervals by the paired bootstrap, and the paper's "benefit".
ensembles.py         The paper's analysis of two classifiers' errors, for `study`.
"""
