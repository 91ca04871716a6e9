# The layer under every recipe. With --model_name_or_path and no model part, the checkpoint and the data replace the
# finetuning rate, epochs and length that stand here; docs/tasks.md says how.
data:
  split_seed: 0
  max_bad_share: 0.05          # of a file's rows; past it, the command stops
  group_near_copies: true      # the papers' tasks switch it off, to split as the papers did
  learn_word_rules: true       # for entities in raw text

pretrain:                      # continued pretraining, as Gururangan et al. (2020) ran it
  init: random
  layout: examples
  max_seq_length: 128
  batch_size: 256
  mask_rate: 0.15
  discriminator_weight: 50     # Clark et al. (2020)
  num_train_epochs: 100
  learning_rate: 1e-4
  lr_scheduler_type: linear
  warmup_steps: 0.06
  optim: adamw_torch_fused
  adam_beta1: 0.9
  adam_beta2: 0.999
  adam_epsilon: 1e-6
  weight_decay: 0.01
  max_grad_norm: 1.0
  train_sampling_strategy: group_by_length
  seed: 42
  logging_steps: 100
  eval_strategy: steps
  eval_steps: 5000
  save_steps: 5000
  save_total_limit: 2

finetune:                      # Krishna et al. (2023), A.3 and Table 9
  init: pretrained
  max_seq_length: 512
  batch_size: 32
  num_train_epochs: 20
  patience: 3
  learning_rate: 2e-5
  eval_strategy: epoch
  doc_stride: 128              # tokens that neighbouring windows share. These four: the transformers examples
  n_best_size: 20
  max_answer_length: 30
  null_score_diff_threshold: 0
  mixing: sequential           # of several tasks: Nwamu, 5.3
  # The paper gives none of the rest; these are BERT's usual values.
  lr_scheduler_type: linear
  warmup_steps: 0.1
  optim: adamw_torch_fused
  adam_beta1: 0.9
  adam_beta2: 0.999
  adam_epsilon: 1e-6
  weight_decay: 0.01
  max_grad_norm: 1.0
  train_sampling_strategy: group_by_length
  seed: 42
  logging_steps: 100
  save_total_limit: 1          # besides the best
