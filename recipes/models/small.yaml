# ELECTRA-small's layers with `tiny`'s recipe, for a GPU. Its pretraining rate is scaled from tiny's.
protocol: small-corpus
encoder:
  num_hidden_layers: 12
  hidden_size: 256
  intermediate_size: 1024
  embedding_size: 256
pretrain:
  generator_hidden_size: 256     # in a short run, a narrow generator teaches the shared embeddings too little
  generator_layers: 4
  batch_size: 256
  max_steps: 30000
  learning_rate: 1.5e-3
finetune:
  learning_rate: 6e-4
  layer_decay: 0.87              # the embeddings learn at about an eighth of the head's rate
  layer_decay_steps: 1000        # of pretraining; a checkpoint with fewer has less to preserve, and gets less decay
  random_layer_decay: 1          # random weights have nothing to preserve
