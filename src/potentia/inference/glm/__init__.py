"""The classical models: their likelihoods, and the one solver that maximizes them."""
