"""A run from launch to exit: logs, progress, checkpoints, signals and evaluation beside training."""
