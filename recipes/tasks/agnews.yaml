# AG News: 4 topics (Zhang, Zhao and LeCun, 2015).
data:
  dataset_name: fancyzhx/ag_news
  kind: classification
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [text]
  label_column_name: label
  metric: accuracy
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  released_name: agnews
  expected_rows: {train: 120000, test: 7600}
  expected_mib: 27
