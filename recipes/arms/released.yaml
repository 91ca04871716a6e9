# Finetune the model that Krishna et al. (2023) self-pretrained on this task. `selfpretrain models` lists them.
pretrain:
  init: none
finetune:
  init: released
