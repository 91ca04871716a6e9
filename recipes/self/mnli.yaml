# accelerate launch run_pretrain_electra.py recipes/self/mnli.yaml
# accelerate launch run_finetune.py recipes/self/mnli.yaml
# The paper's accuracy (Table 2): 78.39, against 65.49 from random weights and 82.29 off the shelf.
model: electra-small
task: mnli
arm: self
pretrain:
  hub_model_id: "{model}-mnli"    # pushed when push_to_hub is true
