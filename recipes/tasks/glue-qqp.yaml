# Quora Question Pairs (Wang et al., 2018).
protocol: glue
data:
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  dataset_config_name: qqp
  expected_rows: {train: 363846, test: 40430}
