# accelerate launch --config_file recipes/launch/ddp.yaml --num_processes 8 SCRIPT RECIPE
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
deepspeed_config:                          # read only if --use_deepspeed is added
  deepspeed_multinode_launcher: standard   # one launcher a node, with no ssh and no copy of the environment
