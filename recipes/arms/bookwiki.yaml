# Pretrain from random weights on all of Wikipedia and BookCorpus. One run serves every task.
data:
  outside_file:
    - hf://datasets/wikimedia/wikipedia/20231101.en/*.parquet
    - hf://datasets/bookcorpus/bookcorpus@refs/convert/parquet/plain_text/*/*.parquet
  outside_size: all
pretrain:
  init: random
finetune:
  init: pretrained
