"""What goes to the Hub, and what may come back from it. `runs/hub.py` does the talking."""
