# STS Benchmark, as in GLUE: similarity from 0 to 5; 5,749 training pairs (Cer et al., 2017).
data:
  dataset_name: nyu-mll/glue
  dataset_config_name: stsb
  kind: regression
  metric: pearson
  test_split: validation       # GLUE's test labels are not public
