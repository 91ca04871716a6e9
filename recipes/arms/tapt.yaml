# Task-adaptive pretraining: continue the published model on the task's training text, then finetune.
pretrain:
  init: published
  num_train_epochs: 100        # Krishna et al. (2023), A.3
  warmup_steps: 0.06
  # That paper gives no more; these follow the command published by Gururangan et al. (2020).
  learning_rate: 1e-4
  batch_size: 256
  layout: examples
  train_sampling_strategy: group_by_length
finetune:
  init: pretrained
