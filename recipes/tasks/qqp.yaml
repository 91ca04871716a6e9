# Quora Question Pairs, as in GLUE: 363,846 training pairs.
data:
  dataset_name: nyu-mll/glue
  dataset_config_name: qqp
  kind: classification
  text_column_names: [question1, question2]
  label_column_name: label
  metric: accuracy
  released_name: qqp
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  test_split: validation       # GLUE's test labels are not public
