"""The one training loop, with its budget, its policies and its rollout workers."""
