"""What follows training: score a model on new rows, review labels, export it and upload it."""
