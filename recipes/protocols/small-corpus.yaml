# What tiny, mini and small share. The values are this project's own, chosen with tiny on validation splits;
# docs/method.md gives the reasons.
encoder:
  model_type: electra            # its layers are BERT's, and either pretraining script can run it
  num_attention_heads: 4
  max_position_embeddings: 512
  type_vocab_size: 2
  layer_norm_eps: 1e-12
  vocabulary: wordpiece
  vocab_size: 16384
  min_piece_count: 4             # so that a small corpus gets a small vocabulary
  lowercase: true
  wired_heads: true

data:
  stratify: true                 # so that a small validation split has every class

pretrain:
  count_embeddings: 0.1          # the size that training gives word vectors
  layout: examples               # packed blocks of unrelated rows learn more slowly
  max_seq_length: 128
  mask_rate: 0.45
  sampled_vocabulary: 511
  gist_weight: 1                 # with it, `fit` and `study` choose MLM
  overlap_weight: 5
  discriminator_weight: 5        # for run_pretrain_electra.py
  dropout: 0.0                   # a short run does not overfit
  attention_dropout: 0.0
  warmup_steps: 0.05
  optim: muon
  adam_beta2: 0.98
  eval_steps: 1000
  save_steps: 1000

finetune:
  max_seq_length: 128
  optim: muon
  batch_size: 32
  num_train_epochs: 8
  patience: null                 # the last epochs, at low rates, are often the best
  embedding_noise: 1
  dropout: 0.0
  attention_dropout: 0.0

ner:
  encoder.lowercase: false       # capitals mark names
  encoder.single_characters: true
  finetune.valid_tags: true

qa:
  encoder.single_characters: true
  encoder.window_heads: true
  pretrain.cloze_weight: 2
  pretrain.mask_rate: 0.1        # more would hide the words that a question must be matched by
  pretrain.gist_weight: 0
  pretrain.overlap_weight: 0
  finetune.num_train_epochs: 3
