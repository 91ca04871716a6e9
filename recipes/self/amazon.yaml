# accelerate launch run_pretrain_electra.py recipes/self/amazon.yaml
# accelerate launch run_finetune.py recipes/self/amazon.yaml
# The paper's accuracy (Table 2): 96.27, against 93.86 from random weights and 96.13 off the shelf.
model: electra-small
task: amazon
arm: self
pretrain:
  hub_model_id: "{model}-amazon"    # pushed when push_to_hub is true
