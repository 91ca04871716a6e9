# accelerate launch run_pretrain_electra.py recipes/self/squad.yaml
# accelerate launch run_qa.py recipes/self/squad.yaml
# The paper's F1 (Table 6): 63.01, against 15.82 from random weights and 75.96 off the shelf.
model: electra-small
task: squad
arm: self
pretrain:
  hub_model_id: "{model}-squad"    # pushed when push_to_hub is true
