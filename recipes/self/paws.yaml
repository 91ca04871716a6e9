# accelerate launch run_pretrain_electra.py recipes/self/paws.yaml
# accelerate launch run_finetune.py recipes/self/paws.yaml
# The paper's accuracy (Table 2): 97.53, against 50.00 from random weights and 97.30 off the shelf.
model: electra-small
task: paws
arm: self
pretrain:
  hub_model_id: "{model}-paws"    # pushed when push_to_hub is true
