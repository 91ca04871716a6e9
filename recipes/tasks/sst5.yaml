# Stanford Sentiment Treebank: 5 classes (Socher et al., 2013).
data:
  dataset_name: SetFit/sst5
  kind: classification
  metric: accuracy
  label_column_name: label
  expected_rows: {train: 8544, validation: 1101, test: 2210}
