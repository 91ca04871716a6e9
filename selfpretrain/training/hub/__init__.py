"""Push runs to the Hugging Face Hub, and fetch them back to resume.

Trainer's own `push_to_hub` is not used, as it is public by default and uploads nearly the whole output folder.

- `repository.py` decides which files of a run are uploaded, and when. Start here.
- `remote.py` makes each upload one commit, which never touches a file that somebody else wrote.
- `retries.py` repeats a request after a temporary failure, and explains a refusal.
- `paths.py` removes local paths from the uploaded files.
- `card.py` writes the model card, and `usage.py` the code example on it.
"""
