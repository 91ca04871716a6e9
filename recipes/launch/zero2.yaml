# accelerate launch --config_file recipes/launch/zero2.yaml --num_processes 8 SCRIPT RECIPE
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
num_machines: 1
num_processes: 2
deepspeed_config:
  zero_stage: 2
  deepspeed_multinode_launcher: standard   # one launcher a node, with no ssh and no copy of the environment
