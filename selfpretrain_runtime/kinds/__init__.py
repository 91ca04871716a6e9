"""One `Decoder` for each kind of task: how its rows are tokenized, and how logits become its predictions."""
