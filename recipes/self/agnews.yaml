# accelerate launch run_pretrain_electra.py recipes/self/agnews.yaml
# accelerate launch run_finetune.py recipes/self/agnews.yaml
# The paper's accuracy (Table 2): 94.34, against 91.75 from random weights and 93.72 off the shelf.
model: electra-small
task: agnews
arm: self
pretrain:
  hub_model_id: "{model}-agnews"    # pushed when push_to_hub is true
