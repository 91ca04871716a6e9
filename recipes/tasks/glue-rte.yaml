# Recognizing Textual Entailment (Wang et al., 2018).
protocol: glue
data:
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  dataset_config_name: rte
  expected_rows: {train: 2490, test: 277}
finetune:
  num_train_epochs: 10
