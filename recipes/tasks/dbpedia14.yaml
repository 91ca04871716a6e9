# DBPedia: 14 classes (Zhang, Zhao and LeCun, 2015). The paper's corpus size fits the content without the title.
data:
  dataset_name: fancyzhx/dbpedia_14
  dataset_config_name: dbpedia_14
  kind: classification
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [content]
  label_column_name: label
  metric: accuracy
  column_names: [label, title, content]     # of the authors' own CSV files
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  released_name: dbpedia14
  expected_rows: {train: 560000, test: 70000}
  expected_mib: 151
