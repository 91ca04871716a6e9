# accelerate launch --config_file recipes/launch/ddp.yaml --num_processes 8 SCRIPT RECIPE
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
