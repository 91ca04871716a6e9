# A larger `tiny`, which `fit` picks when the budget and the text can feed it. Scaled from tiny.yaml, and not tuned.
encoder:
  model_type: electra
  num_hidden_layers: 4
  hidden_size: 256
  num_attention_heads: 4
  intermediate_size: 1024
  embedding_size: 256
  max_position_embeddings: 512
  type_vocab_size: 2
  layer_norm_eps: 1e-12
  vocabulary: wordpiece
  vocab_size: 8192
  lowercase: true

pretrain:
  count_embeddings: 0.07
  generator_hidden_size: 256
  generator_layers: 2
  discriminator_weight: 5
  layout: examples
  max_seq_length: 128
  mask_rate: 0.3
  dropout: 0.0
  attention_dropout: 0.0
  batch_size: 256
  max_steps: 10000
  warmup_steps: 0.05
  optim: muon
  learning_rate: 2e-3
  adam_beta2: 0.98
  eval_steps: 1000
  save_steps: 1000

finetune:
  max_seq_length: 128
  optim: muon
  learning_rate: 2e-3
  batch_size: 64
  num_train_epochs: 8
  dropout: 0.1
  attention_dropout: 0.0
