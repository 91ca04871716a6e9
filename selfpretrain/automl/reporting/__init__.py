"""Write the summary, the verdict and the report of a fit."""
