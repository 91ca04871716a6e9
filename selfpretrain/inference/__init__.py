"""Label new rows with a trained model."""
