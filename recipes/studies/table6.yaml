title: "Table 6: question answering, commonsense and named entities"
sets: [squad, swag, hellaswag, conll2012]
seeds: 3
grids:
  - objective: {electra: {model: electra-small, pretrain.objective: electra}}
    task: sets
    arm: [random, self, offshelf]
  - objective: {mlm: {model: roberta-base, pretrain.objective: mlm}}
    task: sets
    arm: [random, self, bookwiki]
tables:
  electra:
    title: ELECTRA
    only: {objective: electra}
    rows: task
    columns: arm
    benefit: offshelf
    paper_columns: [random, self, offshelf, benefit %]
    paper:
      squad: [15.82, 63.01, 75.96, 78.47]
      swag: [27.55, 60.56, 73.76, 71.43]
      hellaswag: [29.27, 39.14, 42.91, 72.36]
      conll2012: [54.49, 75.66, 82.65, 75.18]
  mlm:
    title: Masked language model
    only: {objective: mlm}
    rows: task
    columns: arm
    benefit: bookwiki
    paper_columns: [random, self, bookwiki, benefit %]
    paper:
      squad: [14.93, 67.23, 81.89, 78.11]
      swag: [27.95, 45.18, 70.37, 40.62]
      hellaswag: [24.53, 31.03, 34.28, 66.67]
      conll2012: [63.65, 72.64, 86.25, 39.78]
