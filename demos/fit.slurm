#!/usr/bin/env bash
# A fit that outlasts the queue's time limit: it stops with a checkpoint, and queues itself again.
#
#     ./run true        # once, on a node that has a network: makes the environment
#     ./run sbatch demos/fit.slurm problem.toml [OPTION...]
#
#SBATCH --job-name=fempde
#SBATCH --ntasks=4
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# --force is for the first start only: after that it would throw away the checkpoint.
arguments=()
for word in "$@"; do
    if [ "$word" != --force ] || [ "${SLURM_RESTART_COUNT:-0}" -eq 0 ]; then
        arguments+=("$word")
    fi
done

# One rank runs each of the four chains. For a large mesh, ask for 4 K tasks and pass
# --ranks-per-chain K. The ten minutes in hand are for the last checkpoint, or for the report.
mpirun -n "$SLURM_NTASKS" fempde fit --max-time 50m "${arguments[@]}"
status=$?

if [ $status -eq 4 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
