title: "Table 4: do self-pretrained and off-the-shelf models make the same errors?"
model: electra-small
sets: [agnews, qqp, mnli, paws, dbpedia14, discovery, yahoo, amazon]
seeds: 3
grids:
  - task: sets
    arm: [self, offshelf]
tables:
  ensembles:
    title: Accuracy of two calibrated models together
    form: ensembles
    rows: task
    columns: arm
    paper_columns: [self + self, offshelf + offshelf, self + offshelf]
    paper:
      agnews: [94.66, 94.17, 94.54]
      qqp: [90.92, 90.74, 91.63]
      mnli: [78.51, 82.37, 82.31]
      paws: [97.70, 97.45, 97.75]
      dbpedia14: [99.28, 99.19, 99.24]
      discovery: [22.98, 25.25, 25.02]
      yahoo: [65.32, 64.69, 65.64]
      amazon: [96.40, 96.24, 96.51]
  inconsistency:
    title: Error inconsistency, the share of rows that exactly one of two models gets right
    form: inconsistency
    rows: task
    columns: arm
    paper_columns: [self + self, offshelf + offshelf, self + offshelf]
    paper:
      agnews: [1.76, 3.50, 4.01]
      qqp: [4.57, 5.27, 8.91]
      mnli: [6.94, 6.42, 14.82]
      paws: [0.96, 1.30, 2.07]
      dbpedia14: [0.38, 0.48, 0.51]
      discovery: [7.85, 9.18, 12.66]
      yahoo: [5.27, 5.49, 9.55]
      amazon: [1.26, 1.58, 2.48]
