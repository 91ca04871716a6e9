title: "Table 2 and Figure 1: ELECTRA-small, pretrained in four ways"
model: electra-small
sets: [agnews, qqp, jigsaw, mnli, sentiment140, paws, dbpedia14, discovery, yahoo, amazon]
seeds: 3
grids:
  - task: sets
    arm: [random, self, offshelf, wikisub, tapt]
tables:
  table2:
    title: Test scores
    rows: task
    columns: arm
    benefit: offshelf
    mean: rows
    figure: means
    figure_name: figure1
    paper_columns: [random, self, offshelf, benefit %, wikisub, tapt]
    paper:
      agnews: [91.75, 94.34, 93.72, 131.33, 93.51, 94.07]
      qqp: [82.93, 90.66, 90.34, 104.34, 89.16, 90.64]
      jigsaw: [97.83, 98.49, 98.53, 94.99, 98.35, 98.48]
      mnli: [65.49, 78.39, 82.29, 76.77, 78.64, 79.26]
      sentiment140: [63.75, 67.04, 66.95, 102.91, 65.52, 65.65]
      paws: [50.00, 97.53, 97.30, 100.49, 97.42, 97.85]
      dbpedia14: [98.59, 99.22, 99.11, 121.17, 99.18, 99.23]
      discovery: [17.00, 22.38, 24.55, 71.22, 22.47, 23.58]
      yahoo: [61.94, 65.26, 64.55, 127.31, 64.37, 65.05]
      amazon: [93.86, 96.27, 96.13, 106.49, 95.82, 96.16]
  mismatched:
    title: MNLI mismatched, which the paper does not print
    rows: task
    columns: arm
    split: extra_test
