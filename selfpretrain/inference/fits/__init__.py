"""The folder that `fit` leaves: its file names, its members, its ensemble, and how older folders are read."""
