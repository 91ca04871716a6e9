title: "Table 7: the order of sentences in the corpus"
model: electra-small
pretrain:
  layout: packed
sets: [sentiment140, dbpedia14, discovery, mnli, qqp]
glue_sets: [glue-cola, glue-sst2, glue-mrpc, glue-stsb, glue-qqp, glue-mnli, glue-qnli, glue-rte]
seeds: 3
grids:
  - corpus: sets
    order: {shuffled: {sentence_order: shuffled}, standard: {}, tfidf: {sentence_order: tfidf}}
    task: glue_sets
  - corpus: {random: {arm: random}, offshelf: {arm: offshelf}}
    order: {standard: {}}
    task: glue_sets
tables:
  table7:
    title: Mean GLUE dev score
    rows: corpus
    columns: order
    paper_columns: [shuffled, standard, tfidf]
    paper:
      sentiment140: [null, 72.67, 75.29]
      dbpedia14: [72.82, 70.38, 75.44]
      discovery: [71.79, 77.26, 78.94]
      mnli: [62.80, 78.28, 76.33]
      qqp: [71.09, 75.43, 69.57]
      random: [null, 53.20, null]
      offshelf: [null, 79.43, null]
