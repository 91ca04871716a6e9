# Nwamu's CS224N report exactly as printed (5.3). Its rate is 50 times BERT's usual one: default.yaml trains better.
# accelerate launch run_pretrain_mlm.py recipes/multitask/printed.yaml
# accelerate launch run_multitask.py recipes/multitask/printed.yaml
model: bert-base
arm: tapt
data:
  name: multitask
  tasks:
    - {name: sst5, task: sst5}
    - {name: quora, task: qqp}
    - {name: sts, task: stsb}
pretrain:
  num_train_epochs: 6
  batch_size: 32
  learning_rate: 1e-3
  dropout: 0.3
  attention_dropout: 0.3
  lr_scheduler_type: constant  # the report mentions no schedule
  warmup_steps: 0
finetune:
  num_train_epochs: 6
  batch_size: 32
  learning_rate: 1e-3
  dropout: 0.3
  attention_dropout: 0.3
  lr_scheduler_type: constant
  warmup_steps: 0
  max_seq_length: 128
  mixing: sequential           # sentiment, then paraphrase, then similarity
  eval_strategy: "no"          # the report used no validation: the last weights are scored
