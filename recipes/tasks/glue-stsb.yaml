# STS Benchmark: similarity from 0 to 5 (Cer et al., 2017).
protocol: glue
data:
  dataset_config_name: stsb
  kind: regression
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  metric: spearman
  expected_rows: {train: 5749, test: 1500}
finetune:
  swap_pairs: true
  label_scale: 5
  num_train_epochs: 10
