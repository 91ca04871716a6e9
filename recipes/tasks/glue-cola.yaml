# CoLA: is a sentence acceptable (Warstadt et al., 2019).
protocol: glue
data:
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  dataset_config_name: cola
  metric: matthews
  column_names: [source, label, mark, sentence]     # of the authors' own files
  expected_rows: {train: 8551, test: 1043}
