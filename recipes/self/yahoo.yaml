# accelerate launch run_pretrain_electra.py recipes/self/yahoo.yaml
# accelerate launch run_finetune.py recipes/self/yahoo.yaml
# The paper's accuracy (Table 2): 65.26, against 61.94 from random weights and 64.55 off the shelf.
model: electra-small
task: yahoo
arm: self
pretrain:
  hub_model_id: "{model}-yahoo"    # pushed when push_to_hub is true
