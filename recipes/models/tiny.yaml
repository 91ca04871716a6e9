# An encoder that pretrains in minutes on a CPU, with a vocabulary trained on the data. Either objective runs it.
# The values are this project's own, chosen on WordNet's validation split.
encoder:
  model_type: electra
  num_hidden_layers: 2
  hidden_size: 128
  num_attention_heads: 4
  intermediate_size: 256
  embedding_size: 128
  max_position_embeddings: 512
  type_vocab_size: 2
  layer_norm_eps: 1e-12
  vocabulary: wordpiece
  vocab_size: 16384
  lowercase: true
  wired_heads: true

pretrain:
  count_embeddings: 0.1          # word vectors from co-occurrence counts, at the size that training gives them
  generator_hidden_size: 128     # in a short run, a narrow generator teaches the shared embeddings too little
  generator_layers: 1
  discriminator_weight: 5
  layout: examples               # packed blocks of unrelated rows learn more slowly
  max_seq_length: 128
  mask_rate: 0.45
  sampled_vocabulary: 511
  gist_weight: 1
  overlap_weight: 5
  dropout: 0.0                   # a short run does not overfit
  attention_dropout: 0.0
  batch_size: 128
  max_steps: 1600
  warmup_steps: 0.05
  optim: muon
  learning_rate: 4e-3   # three times this collapses the discriminator
  adam_beta2: 0.98
  eval_steps: 1000
  save_steps: 1000

finetune:
  max_seq_length: 128
  optim: muon
  batch_size: 64
  learning_rate: 1e-3
  embedding_noise: 1
  num_train_epochs: 8
  dropout: 0.0
  attention_dropout: 0.0
