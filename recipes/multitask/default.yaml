# Nwamu's CS224N report with settings that train properly: further MLM pretraining of BERT, then three tasks at once.
# accelerate launch run_pretrain_mlm.py recipes/multitask/default.yaml
# accelerate launch run_multitask.py recipes/multitask/default.yaml
# --corpora sst5 pretrains on one corpus; --arm offshelf, given to run_multitask.py alone, on none.
model: bert-base
arm: tapt
data:
  name: multitask
  tasks:                       # the report's course splits are not on the Hub; GLUE's stand in for two of them
    - {name: sst5, task: sst5}
    - {name: quora, task: qqp}
    - {name: sts, task: stsb}
pretrain:
  num_train_epochs: 6          # the report, 5.3
  batch_size: 32
  learning_rate: 2e-5          # BERT's usual rate for continued training
finetune:
  num_train_epochs: 6
  batch_size: 32
  max_seq_length: 128
  learning_rate: 2e-5
  mixing: proportional         # in sequence, the last task would overwrite the others
