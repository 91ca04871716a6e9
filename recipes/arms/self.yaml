# Self-pretraining: pretrain from random weights on the task's own training text, then finetune.
pretrain:
  init: random
finetune:
  init: pretrained
