# SQuAD 1.1 (Rajpurkar et al., 2016).
data:
  dataset_name: rajpurkar/squad
  dataset_config_name: plain_text
  kind: qa
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  metric: f1
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  test_split: validation       # the test labels are not public
  released_name: squad_v1.1
  expected_rows: {train: 87599, test: 10570}
  expected_mib: 19
finetune:
  max_answer_length: 30        # as in the transformers example
