# accelerate launch run_pretrain_electra.py recipes/self/discovery.yaml
# accelerate launch run_finetune.py recipes/self/discovery.yaml
# The paper's accuracy (Table 2): 22.38, against 17.00 from random weights and 24.55 off the shelf.
model: electra-small
task: discovery
arm: self
pretrain:
  hub_model_id: "{model}-discovery"    # pushed when push_to_hub is true
