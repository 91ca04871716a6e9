# PAWS-Wiki's large, silver-labelled part (Zhang, Baldridge and He, 2019).
data:
  dataset_name: google-research-datasets/paws
  dataset_config_name: unlabeled_final
  kind: classification
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [sentence1, sentence2]
  label_column_name: label
  metric: accuracy
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  test_split: validation       # this part has no test split
  released_name: paws
  expected_rows: {train: 645652, test: 10000}
  expected_mib: 139
