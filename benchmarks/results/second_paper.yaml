# A layer for `selfpretrain study multitask`: BERT-base itself, on as many rows as a CPU can take.
settings: default
pretrained_on: [none, all]
seeds: 1
tasks:
  sst5:
    train_file: data/cs224n/ids-sst-train.csv
    test_file: data/cs224n/ids-sst-dev.csv
    text_column_names: sentence
    label_column_name: sentiment
  quora:
    train_file: data/cs224n/quora-train-derived.csv
    test_size: 1000
    validation_size: 1000
    text_column_names: [sentence1, sentence2]
    label_column_name: is_duplicate
  sts:
    train_file: data/cs224n/sts-train.csv
    test_file: data/cs224n/sts-dev.csv
    text_column_names: [sentence1, sentence2]
    label_column_name: similarity
pretrain:
  max_steps: 160
  learning_rate: 5e-5
  eval_strategy: "no"
finetune:
  max_train_samples: 3000      # of each task
  max_eval_samples: 100
  num_train_epochs: 1
  batch_size: 16
  learning_rate: 4e-5
  eval_strategy: "no"
  save_strategy: "no"
