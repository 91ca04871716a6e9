title: "Table 5: RoBERTa-base, against the same pretraining on Wikipedia and books"
model: roberta-base
pretrain:
  objective: mlm
sets: [agnews, qqp, jigsaw, mnli, sentiment140, paws, dbpedia14, discovery, yahoo, amazon]
seeds: 3
grids:
  - task: sets
    arm: [random, self, bookwiki, tapt]
tables:
  table5:
    title: Test scores
    note: The paper's TAPT column equals Table 2's, which is ELECTRA's. It is shown as printed, and is no target.
    rows: task
    columns: arm
    benefit: bookwiki
    paper_columns: [random, self, bookwiki, benefit %, tapt]
    paper:
      agnews: [91.91, 94.28, 94.22, 102.27, 94.07]
      qqp: [76.50, 88.68, 90.18, 89.05, 90.64]
      jigsaw: [97.32, 97.72, 98.03, 56.02, 98.48]
      mnli: [31.82, 75.12, 80.90, 88.23, 79.26]
      sentiment140: [56.68, 68.55, 60.19, 338.26, 65.65]
      paws: [50.00, 97.34, 97.08, 100.55, 97.85]
      dbpedia14: [98.57, 99.21, 99.24, 95.98, 99.23]
      discovery: [17.36, 25.85, 26.30, 94.91, 23.58]
      yahoo: [61.11, 65.96, 64.58, 139.80, 65.05]
      amazon: [89.02, 96.68, 96.11, 108.13, 96.16]
  mismatched:
    title: MNLI mismatched, which the paper does not print
    rows: task
    columns: arm
    split: extra_test
