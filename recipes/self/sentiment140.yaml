# accelerate launch run_pretrain_electra.py recipes/self/sentiment140.yaml
# accelerate launch run_finetune.py recipes/self/sentiment140.yaml
# The paper's Pearson correlation (Table 2): 67.04, against 63.75 from random weights and 66.95 off the shelf.
model: electra-small
task: sentiment140
arm: self
pretrain:
  hub_model_id: "{model}-sentiment140"    # pushed when push_to_hub is true
