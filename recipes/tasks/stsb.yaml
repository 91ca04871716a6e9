# STS Benchmark, as in GLUE: similarity from 0 to 5 (Cer et al., 2017).
data:
  dataset_name: nyu-mll/glue
  dataset_config_name: stsb
  kind: regression
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  metric: pearson
  test_split: validation       # the test labels are not public
  expected_rows: {train: 5749, test: 1500}
