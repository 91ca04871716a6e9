#!/usr/bin/env bash
# On a node with a network:  selfpretrain prepare recipes/self/qqp.yaml
# Then, from a folder that all nodes share:
#   sbatch recipes/launch/slurm.sbatch run_pretrain_electra.py recipes/self/qqp.yaml [--deepspeed zero2]
#SBATCH --job-name=selfpretrain
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@300
set -uo pipefail

export HF_HUB_OFFLINE=${HF_HUB_OFFLINE:-1}   # export HF_HUB_OFFLINE=0 to push to the Hub
main_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

# Five minutes before the limit: have the run save and stop, then queue it again. The same command resumes.
out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

srun bash -c 'exec torchrun --node_rank "$SLURM_NODEID" "$@"' torchrun \
    --nnodes "$SLURM_JOB_NUM_NODES" --nproc_per_node "${SLURM_GPUS_ON_NODE:-1}" \
    --master_addr "$main_node" --master_port $((20000 + SLURM_JOB_ID % 10000)) "$@" &
wait $!
status=$?
if $out_of_time; then
    wait   # the trap cut the first wait short
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
