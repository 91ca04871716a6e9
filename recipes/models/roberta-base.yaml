# RoBERTa-base, 125M parameters. Budget: Krishna et al. (2023), Table 8. Optimizer: Warstadt et al. (2020), in fairseq.
encoder:
  model_type: roberta
  num_hidden_layers: 12
  hidden_size: 768
  num_attention_heads: 12
  intermediate_size: 3072
  max_position_embeddings: 514   # positions start at 2
  type_vocab_size: 1
  layer_norm_eps: 1e-5
  tokenizer_name: FacebookAI/roberta-base
  published: FacebookAI/roberta-base
  released_prefix: kundank/dspt-roberta-base-

pretrain:
  objective: mlm
  layout: packed
  max_seq_length: 512
  mask_rate: 0.15
  dropout: 0.1
  attention_dropout: 0.1
  batch_size: 512
  max_steps: 100000
  warmup_steps: 6000
  learning_rate: 5e-4
  adam_beta2: 0.98
  weight_decay: 0.01
  decay_all_parameters: true
  max_grad_norm: 0               # no clipping
  train_sampling_strategy: random
  eval_steps: 1000
  save_steps: 1000

finetune:                        # Table 9
  learning_rate: 2e-5
  dropout: 0.1
  attention_dropout: 0.1
