"""For each kind of task: how its rows are shown to a network, and how logits become its predictions."""
