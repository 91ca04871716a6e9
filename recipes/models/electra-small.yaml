# ELECTRA-small, 13.5M parameters. Sizes and optimizer: google-research/electra. Budget: Krishna et al. (2023), Table 8.
encoder:
  model_type: electra
  num_hidden_layers: 12
  hidden_size: 256
  num_attention_heads: 4
  intermediate_size: 1024
  embedding_size: 128
  max_position_embeddings: 512
  type_vocab_size: 2
  layer_norm_eps: 1e-12
  tokenizer_name: google-bert/bert-base-uncased     # ELECTRA's vocabulary is BERT's
  published: google/electra-small-discriminator
  published_generator: google/electra-small-generator
  released_prefix: kundank/dspt-electra-small-

pretrain:
  objective: electra
  generator_hidden_size: 64    # a quarter of the width, at full depth
  discriminator_weight: 50
  layout: packed
  max_seq_length: 128
  mask_rate: 0.15
  dropout: 0.1
  attention_dropout: 0.1
  batch_size: 128
  max_steps: 1000000
  warmup_steps: 10000
  learning_rate: 5e-4
  decay_during_warmup: true    # Google's schedule
  adam_beta2: 0.999
  weight_decay: 0.01
  max_grad_norm: 1.0
  train_sampling_strategy: random
  eval_steps: 10000
  save_steps: 10000

finetune:                      # Table 9
  learning_rate: 1e-4          # for a single run
  learning_rates: [1e-4, 1e-5] # for studies
  dropout: 0.1
  attention_dropout: 0.1
