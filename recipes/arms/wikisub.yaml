# Pretrain from random weights on as much Wikipedia as the task has text. Only the sampled parts are downloaded.
data:
  outside_file: hf://datasets/wikimedia/wikipedia/20231101.en/*.parquet
  outside_size: task
pretrain:
  init: random
finetune:
  init: pretrained
