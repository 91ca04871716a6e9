# AG News: 4 topics; 120,000 training and 7,600 test rows (Zhang, Zhao and LeCun, 2015).
data:
  dataset_name: fancyzhx/ag_news
  kind: classification
  text_column_names: [text]
  label_column_name: label
  metric: accuracy
  released_name: agnews
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  test_split: test
