# SST-2: sentiment (Socher et al., 2013).
protocol: glue
data:
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  dataset_config_name: sst2
  expected_rows: {train: 67349, test: 872}
