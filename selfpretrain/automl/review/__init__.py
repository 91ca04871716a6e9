"""`review` lists rows for a person to decide, and `correct` puts the decisions back."""
