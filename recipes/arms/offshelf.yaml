# Finetune the published model that the model part names in encoder.published.
pretrain:
  init: none
finetune:
  init: published
