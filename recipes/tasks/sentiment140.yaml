# Sentiment140 (Go et al., 2009), as regression: training tweets are 0 or 4, and test tweets 0, 2 or 4.
data:
  dataset_name: stanfordnlp/sentiment140
  dataset_revision: refs/convert/parquet     # the main branch holds a script, which datasets no longer runs
  dataset_folder: sentiment140
  download: >-
    Or unzip Stanford's trainingandtestdata.zip and pass --train_file training.1600000.processed.noemoticon.csv
    --test_file testdata.manual.2009.06.14.csv --encoding latin-1
  column_names: [sentiment, id, date, query, user, text]     # of those files
  kind: regression
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [text]
  label_column_name: sentiment
  metric: pearson
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  released_name: sentiment140
  expected_rows: {train: 1600000, test: 498}
  expected_mib: 114
finetune:
  metric_for_best_model: loss  # A.3
