# MultiNLI (Williams et al., 2018). Matched is the score.
protocol: glue
data:
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  dataset_config_name: mnli
  test_split: validation_matched
  extra_test_split: validation_mismatched
  expected_rows: {train: 392702, test: 9815, extra_test: 9832}
