"""The Trainers, their batches and their optimizers."""
