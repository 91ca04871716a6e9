"""`review` lists rows for a person to decide, and `correct` puts the decisions back into the file.

review.py          The command `review`
doubt.py           How doubtful a label is, and how unsure a model is of a row without one
out_of_sample.py   Cross-validation, for rows that the model was trained on
row_keys.py        The column that links a listed row to its row in the file
correction.py      The command `correct`
matching.py        Undoing what a spreadsheet does to texts and labels
"""
