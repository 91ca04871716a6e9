"""All that turns texts into predictions. It needs no torch: a network is a function that it is handed.

`system.py` is the place to start reading. Nothing here imports `selfpretrain`.
"""
