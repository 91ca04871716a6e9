"""From examples to splits and features."""
