# Amazon reviews: polarity (Zhang, Zhao and LeCun, 2015). The paper does not say whether it used the title.
data:
  dataset_name: fancyzhx/amazon_polarity
  dataset_config_name: amazon_polarity
  kind: classification
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [title, content]
  label_column_name: label
  metric: accuracy
  column_names: [label, title, content]     # of the authors' own CSV files
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  released_name: amazonpolarity
  expected_rows: {train: 3600000, test: 400000}
  expected_mib: 1427
