# accelerate launch run_pretrain_electra.py recipes/self/conll2012.yaml
# accelerate launch run_ner.py recipes/self/conll2012.yaml
# The paper's F1 (Table 6): 75.66, against 54.49 from random weights and 82.65 off the shelf.
model: electra-small
task: conll2012
arm: self
pretrain:
  hub_model_id: "{model}-conll2012"    # pushed when push_to_hub is true
