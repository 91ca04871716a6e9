"""Work made of several script runs."""
