"""The cases of envs.yaml."""
