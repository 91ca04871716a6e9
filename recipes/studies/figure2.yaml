title: "Figure 2: pretrain on each set, finetune on each"
model: electra-small
sets: [agnews, qqp, jigsaw, mnli, sentiment140, paws, dbpedia14, discovery, yahoo, amazon]
seeds: 3
grids:
  - corpus: sets
    task: sets
  - corpus: {random: {arm: random}, offshelf: {arm: offshelf}}
    task: sets
tables:
  figure2:
    title: Benefit % of pretraining on the row, finetuned on the column
    note: The paper's figure is a picture. Its diagonal is Table 2's benefit, and its text gives two of the means.
    form: benefits
    rows: corpus
    columns: task
    benefit: offshelf
    mean: columns
    figure: heatmap
    paper:
      agnews: {agnews: 131.33}
      qqp: {qqp: 104.34}
      jigsaw: {jigsaw: 94.99}
      mnli: {mnli: 76.77}
      sentiment140: {sentiment140: 102.91}
      paws: {paws: 100.49, mean: 64}
      dbpedia14: {dbpedia14: 121.17}
      discovery: {discovery: 71.22}
      yahoo: {yahoo: 127.31, mean: 90}
      amazon: {amazon: 106.49}
  scores:
    title: The test scores behind it
    rows: corpus
    columns: task
