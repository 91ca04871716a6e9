# SWAG: which of four endings follows (Zellers et al., 2018).
data:
  dataset_name: allenai/swag
  dataset_config_name: regular
  kind: choice
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  metric: accuracy
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  test_split: validation       # the test labels are not public
  released_name: swag
  expected_rows: {train: 73546, test: 20006}
  expected_mib: 22
