title: "Nwamu's Tables 1 and 2: further pretraining, then three tasks at once"
pretrain:
  objective: mlm
seeds: 3
grids:
  - settings: {default: {recipe: multitask/default}, printed: {recipe: multitask/printed}}
    pretrained_on:
      none: {arm: offshelf}
      sst5: {corpora: sst5}
      quora: {corpora: quora}
      sts: {corpora: sts}
      all: {}
tables:
  default:
    title: With settings that train properly
    only: {settings: default}
    rows: pretrained_on
    columns: task
  printed:
    title: With the report's settings
    note: The report's paraphrase scores are below the majority class's. They are no targets, and its splits differ.
    only: {settings: printed}
    rows: pretrained_on
    columns: task
    paper_columns: [sst5, quora, sts]
    paper:
      none: [27.2, 40.9, 51.8]
      sst5: [33.2, 38.9, 51.5]
      quora: [33.8, 52.4, 80.1]
      sts: [30.1, 37.7, 56.6]
      all: [40.7, 53.1, 86.0]
