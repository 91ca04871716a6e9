"""What a `fit` found: its summary, its verdict and its report."""
