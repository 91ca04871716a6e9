# accelerate launch run_pretrain_electra.py recipes/self/swag.yaml
# accelerate launch run_swag.py recipes/self/swag.yaml
# The paper's accuracy (Table 6): 60.56, against 27.55 from random weights and 73.76 off the shelf.
model: electra-small
task: swag
arm: self
pretrain:
  hub_model_id: "{model}-swag"    # pushed when push_to_hub is true
