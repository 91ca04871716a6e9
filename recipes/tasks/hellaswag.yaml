# HellaSwag: which of four endings follows (Zellers et al., 2019).
data:
  dataset_name: Rowan/hellaswag
  kind: choice
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  metric: accuracy
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  test_split: validation       # the test labels are not public
  released_name: hellaswag
  expected_rows: {train: 39905, test: 10042}
  expected_mib: 30
