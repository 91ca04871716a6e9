# Quora Question Pairs (Wang et al., 2018).
protocol: glue
data:
  dataset_config_name: qqp
  expected_rows: {train: 363846, test: 40430}
