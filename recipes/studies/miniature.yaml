# A layer that shrinks table2, table3, table4 or table7 to what a CPU can run:  selfpretrain study table2 miniature
# For files of your own, add:  --sets tickets --tasks.tickets.train_file tickets.csv --tasks.tickets.test_size 0.2
title: "In miniature: tiny, against a published MiniLM"
model: tiny
published: sentence-transformers/all-MiniLM-L6-v2
outside_file: [data/wikitext2/valid.txt, data/wikitext2/test.txt]
max_corpus_mb: 2.4             # all that those two files hold, so that WikiSub can match each task

sets: [news, banking, similarity, restaurants]
glue_sets: [news, banking, similarity]    # what table7 finetunes on
tasks:
  news:
    train_file: data/agnews/train.jsonl
    kind: classification
    test_size: 2000
    max_train_samples: 500
  banking:
    train_file: data/banking77/train.csv
    test_file: data/banking77/test.csv
    kind: classification
  similarity:
    train_file: data/stsb/sts-train.tsv
    validation_file: data/stsb/sts-dev.tsv
    test_file: data/stsb/sts-test.tsv
    kind: regression
    text_column_names: ["6", "7"]
    label_column_name: "5"
  restaurants:
    train_file: data/mit_restaurant/train.conll
    test_file: data/mit_restaurant/test.conll
    kind: ner

pretrain:
  max_steps: 700
  batch_size: 48
  max_seq_length: 64
  eval_strategy: "no"
finetune:
  max_train_samples: 1000
  max_eval_samples: 300
  num_train_epochs: 12
  eval_strategy: "no"
  save_strategy: "no"

arms:
  random:
    finetune: {learning_rate: 2.5e-3}    # half of tiny's, as no layer decay slows the encoder
  offshelf:
    finetune: {num_train_epochs: 4, batch_size: 16}
  tapt:
    pretrain: {max_steps: 150, batch_size: 32}
    finetune: {num_train_epochs: 4, batch_size: 16}
