"""The diagnostics and the HTML page of `evaluate`. The report of `fit` builds on them."""
