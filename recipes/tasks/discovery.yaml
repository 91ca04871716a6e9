# Discovery: which of 174 discourse markers joins two sentences (Sileo et al., 2019).
data:
  dataset_name: sileod/discovery
  dataset_config_name: discovery
  kind: classification
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [sentence1, sentence2]
  label_column_name: label
  metric: accuracy
  released_name: discovery
  expected_rows: {train: 1566000, validation: 87000, test: 87000}
  expected_mib: 293
