# accelerate launch run_pretrain_electra.py recipes/self/hellaswag.yaml
# accelerate launch run_swag.py recipes/self/hellaswag.yaml
# The paper's accuracy (Table 6): 39.14, against 29.27 from random weights and 42.91 off the shelf.
model: electra-small
task: hellaswag
arm: self
pretrain:
  hub_model_id: "{model}-hellaswag"    # pushed when push_to_hub is true
