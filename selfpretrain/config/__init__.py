"""Find, merge and check recipes."""
