"""The names of the files and folders that `fit` writes into its output folder."""

PLAN = "plan.json"  # what was asked for, and the steps that are done
RECIPE = "recipe.yaml"
SUMMARY = "summary.json"  # written last, so it marks a finished fit
REPORT = "report.html"
ENSEMBLE_FOLDER = "best"  # holds a copy of each member of the ensemble
ENSEMBLE_FILE = "blend.json"  # in that folder: the members' names and ensemble weights
