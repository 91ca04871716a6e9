title: "Table 3: pretrain on one half of the training rows, finetune on either"
model: electra-small
sets: [mnli, qqp, discovery, yahoo]
seeds: 3
grids:
  - task: sets
    pretrained_on: {A: {corpus.half: a}, B: {corpus.half: b}}
    finetuned_on: {A: {half: a}, B: {half: b}}
tables:
  table3:
    title: Pretrained on the row's half, finetuned on the column's
    rows: [task, pretrained_on]
    columns: finetuned_on
    paper_columns: [A, B]
    paper:
      mnli A: [76.00, 76.42]
      mnli B: [75.93, 75.05]
      qqp A: [84.28, 84.79]
      qqp B: [88.73, 88.41]
      discovery A: [18.78, 18.61]
      discovery B: [19.99, 19.98]
      yahoo A: [64.18, 64.34]
      yahoo B: [64.09, 64.18]
