# accelerate launch run_pretrain_electra.py recipes/self/qqp.yaml
# accelerate launch run_finetune.py recipes/self/qqp.yaml
# The paper's accuracy (Table 2): 90.66, against 82.93 from random weights and 90.34 off the shelf.
model: electra-small
task: qqp
arm: self
pretrain:
  hub_model_id: "{model}-qqp"    # pushed when push_to_hub is true
