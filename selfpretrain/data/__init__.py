"""Files and Hub sets to examples, splits, vocabularies and corpora."""
