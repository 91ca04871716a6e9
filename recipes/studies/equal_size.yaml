# A layer that compares tiny with a published encoder of its size, on a CPU:  selfpretrain study table2 equal_size
# For files of your own, add:  --sets tickets --tasks.tickets.train_file tickets.csv --tasks.tickets.test_size 0.2
title: "At equal size: tiny, against BERT-tiny"
model: tiny
published: google/bert_uncased_L-2_H-128_A-2
outside_file: [data/wikitext2/valid.txt, data/wikitext2/test.txt]
pretraining_seeds: true
search_seeds: 1

sets: [news, banking, sentiment, duplicates, similarity, citations, names, questions]
tasks:
  news:
    train_file: data/agnews/train.jsonl
    test_file: data/agnews/test.jsonl
    kind: classification
    validation_size: 1500
  banking:
    train_file: data/banking77/train.csv
    test_file: data/banking77/test.csv
    kind: classification
  sentiment:
    train_file: data/sst2/train.tsv
    test_file: data/sst2/dev.tsv
    kind: classification
    validation_size: 1500
  duplicates:
    train_file: data/cs224n/quora-train-derived.csv
    test_file: data/cs224n/quora-dev.csv
    kind: classification
    validation_size: 1500
  similarity:
    train_file: data/stsb/sts-train.tsv
    validation_file: data/stsb/sts-dev.tsv
    test_file: data/stsb/sts-test.tsv
    kind: regression
    text_column_names: ["6", "7"]
    label_column_name: "5"
  citations:
    train_file: data/scicite/train.csv
    validation_file: data/scicite/dev.csv
    test_file: data/scicite/test.csv
    kind: classification
  names:
    train_file: data/wnut17/wnut17train.conll
    validation_file: data/wnut17/emerging.dev.conll
    test_file: data/wnut17/emerging.test.annotated
    kind: ner
  questions:
    train_file: data/squad/train-subset-v1.1.json
    test_file: data/squad/dev-half1-v1.1.json
    kind: qa
    finetune: {max_train_samples: null, epoch_counts: [3]}    # an epoch takes a minute

pretrain:
  eval_strategy: "no"
finetune:
  max_train_samples: 3000
  epoch_counts: [4, 10]
  eval_strategy: "no"
  save_strategy: "no"

# Every arm tries three learning rates, around those that suit its optimizer and its weights.
arms:
  random:
    finetune: {learning_rates: [7e-4, 2e-3, 5e-3]}    # half of the others', as no layer decay slows the encoder
  self: &from_scratch
    finetune: {learning_rates: [1.5e-3, 4e-3, 1e-2]}
  wikisub: *from_scratch
  offshelf:
    # BERT-tiny keeps AdamW and its dropout. On validation, tiny's Muon and embedding noise did not help it overall.
    finetune: &published
      learning_rates: [2e-4, 6e-4, 2e-3]
      pool_by_mean: true
      max_seq_length: 320        # it answers questions better from whole passages
    ner: {valid_tags: true}
  tapt:
    pretrain: {max_steps: 1000, batch_size: 64, learning_rate: 1e-3}
    finetune: *published
    ner: {valid_tags: true}
    qa: {cloze_weight: 2, mask_rate: 0.1, sampled_vocabulary: 511, pretrain.max_seq_length: 88}    # as tiny has
