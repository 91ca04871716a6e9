# MRPC: paraphrases in news (Dolan and Brockett, 2005).
protocol: glue
data:
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  dataset_config_name: mrpc
  expected_rows: {train: 3668, test: 408}
finetune:
  swap_pairs: true
