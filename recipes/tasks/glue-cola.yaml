# CoLA: is a sentence acceptable (Warstadt et al., 2019).
protocol: glue
data:
  dataset_config_name: cola
  metric: matthews
  column_names: [source, label, mark, sentence]     # of the authors' own files
  expected_rows: {train: 8551, test: 1043}
