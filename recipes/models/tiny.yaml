# An encoder that pretrains in minutes on a CPU.
protocol: small-corpus
encoder:
  num_hidden_layers: 2
  hidden_size: 128
  intermediate_size: 256
  embedding_size: 128
pretrain:
  generator_hidden_size: 128     # in a short run, a narrow generator teaches the shared embeddings too little
  generator_layers: 1
  batch_size: 128
  max_steps: 2500
  learning_rate: 4e-3
finetune:
  learning_rate: 5e-3
  layer_decay: 0.6               # the embeddings learn at about an eighth of the head's rate
  layer_decay_steps: 1000        # of pretraining; a checkpoint with fewer has less to preserve, and gets less decay
  random_layer_decay: 1          # random weights have nothing to preserve
qa:
  encoder.num_hidden_layers: 4   # matching the question and then looking around the matches takes depth
  encoder.intermediate_size: 128 # so that the layers have as many weights as BERT-tiny's two
  pretrain.max_seq_length: 88    # short passages teach more in the time, and the skill holds for longer ones
  pretrain.batch_size: 32
  pretrain.learning_rate: 3e-3
  pretrain.max_steps: 9000
  finetune.learning_rate: 2e-3
  finetune.layer_decay: 0.85
