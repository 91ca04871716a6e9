# MultiNLI, as in GLUE (Williams et al., 2018). Matched is the score; mismatched is reported beside it.
data:
  dataset_name: nyu-mll/glue
  dataset_config_name: mnli
  kind: classification
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [premise, hypothesis]
  label_column_name: label
  metric: accuracy
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  test_split: validation_matched     # the test labels are not public
  extra_test_split: validation_mismatched
  released_name: mnli
  expected_rows: {train: 392702, test: 9815, extra_test: 9832}
  expected_mib: 65
