# Quora Question Pairs, as in GLUE (Wang et al., 2018).
data:
  dataset_name: nyu-mll/glue
  dataset_config_name: qqp
  kind: classification
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [question1, question2]
  label_column_name: label
  metric: accuracy
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  test_split: validation       # the test labels are not public
  released_name: qqp
  expected_rows: {train: 363846, test: 40430}
  expected_mib: 43
