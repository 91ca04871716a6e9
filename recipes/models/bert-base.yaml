# BERT-base, uncased, 110M parameters. Sizes and settings: Devlin et al. (2019), without next-sentence prediction.
encoder:
  model_type: bert
  num_hidden_layers: 12
  hidden_size: 768
  num_attention_heads: 12
  intermediate_size: 3072
  max_position_embeddings: 512
  type_vocab_size: 2
  layer_norm_eps: 1e-12
  tokenizer_name: google-bert/bert-base-uncased
  published: google-bert/bert-base-uncased

pretrain:
  objective: mlm
  layout: packed
  max_seq_length: 128            # BERT's length for the first 90% of its steps
  mask_rate: 0.15
  dropout: 0.1
  attention_dropout: 0.1
  batch_size: 256
  max_steps: 1000000
  warmup_steps: 10000
  learning_rate: 1e-4
  train_sampling_strategy: random

finetune:
  learning_rate: 2e-5
  dropout: 0.1
  attention_dropout: 0.1
