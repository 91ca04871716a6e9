# accelerate launch run_pretrain_electra.py recipes/self/jigsaw.yaml
# accelerate launch run_finetune.py recipes/self/jigsaw.yaml
# The paper's micro AUC (Table 2): 98.49, against 97.83 from random weights and 98.53 off the shelf.
model: electra-small
task: jigsaw
arm: self
pretrain:
  hub_model_id: "{model}-jigsaw"    # pushed when push_to_hub is true
