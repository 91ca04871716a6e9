"""Find the text and the labels among the columns of a table, and turn its cells into examples."""
