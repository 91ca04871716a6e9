"""Studies: the grids of runs behind the papers' tables and figures.

`definition` reads a study's YAML, and `layout` the tables that it asks for. `expansion` turns its grids into cells,
and the `jobs` that fill them. `runner` runs those, or `planning` lists them with their `cost`. The cells are stored as
an `outline`, from which `report` writes the results: `entries` has the numbers, `tables` arranges them, and `formats`
and `figures` show them.
"""
