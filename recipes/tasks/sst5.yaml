# Stanford Sentiment Treebank: 5 classes (Socher et al., 2013).
data:
  dataset_name: SetFit/sst5
  kind: classification
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  metric: accuracy
  label_column_name: label
  expected_rows: {train: 8544, validation: 1101, test: 2210}
