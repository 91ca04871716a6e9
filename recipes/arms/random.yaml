# No pretraining: finetune the same architecture and vocabulary from random weights.
pretrain:
  init: none
finetune:
  init: random
