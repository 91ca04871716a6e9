# Stanford Sentiment Treebank, 5 classes: 8,544 / 1,101 / 2,210 sentences (Socher et al., 2013).
data:
  dataset_name: SetFit/sst5
  kind: classification
  metric: accuracy
  label_column_name: label
