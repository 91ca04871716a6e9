# How google-research/electra finetunes on GLUE. The dev set is the score, so nothing is chosen on it.
data:
  dataset_name: nyu-mll/glue
  kind: classification
  metric: accuracy
  validation_size: 0
  test_split: validation
finetune:
  linear_head: true
  layer_decay: 0.8
  optim: adamw_torch_fused
  learning_rate: 1e-4          # Krishna et al. (2023), A.3
  batch_size: 32
  max_seq_length: 128
  num_train_epochs: 3
  warmup_steps: 0.1
  decay_during_warmup: true
  dropout: 0.1
  attention_dropout: 0.1
