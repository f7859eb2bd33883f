"""The runner that seats policies at envs, and the fragments of experience that it produces."""
