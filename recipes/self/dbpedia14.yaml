# accelerate launch run_pretrain_electra.py recipes/self/dbpedia14.yaml
# accelerate launch run_finetune.py recipes/self/dbpedia14.yaml
# The paper's accuracy (Table 2): 99.22, against 98.59 from random weights and 99.11 off the shelf.
model: electra-small
task: dbpedia14
arm: self
pretrain:
  hub_model_id: "{model}-dbpedia14"    # pushed when push_to_hub is true
