title: "The last column of Table 2: GLUE dev scores"
model: electra-small
sets: [agnews, qqp, jigsaw, mnli, sentiment140, paws, dbpedia14, discovery, yahoo, amazon]
glue_sets: [glue-cola, glue-sst2, glue-mrpc, glue-stsb, glue-qqp, glue-mnli, glue-qnli, glue-rte]
seeds: 3
grids:
  - corpus: sets
    task: glue_sets
  - corpus: {random: {arm: random}, offshelf: {arm: offshelf}}
    task: glue_sets
checkpoint_grid:               # in place of those, with --model_name_or_path
  corpus: checkpoints
  task: glue_sets
tables:
  glue:
    title: Pretrained on the row, finetuned on the column
    rows: corpus
    columns: task
    mean: columns
    paper_columns: [mean]
    paper:
      agnews: [74.30]
      qqp: [75.43]
      jigsaw: [76.65]
      mnli: [78.28]
      sentiment140: [72.67]
      paws: [74.65]
      dbpedia14: [70.38]
      discovery: [77.26]
      yahoo: [79.53]
      amazon: [66.14]
      random: [53.20]
      offshelf: [79.43]
  mismatched:
    title: MNLI mismatched, which the paper does not print
    rows: corpus
    columns: task
    split: extra_test
