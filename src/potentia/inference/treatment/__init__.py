"""The effect of one input in a target population, as `analyze` estimates it."""
