# QNLI: does a sentence answer a question (Wang et al., 2018).
protocol: glue
data:
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  dataset_config_name: qnli
  expected_rows: {train: 104743, test: 5463}
