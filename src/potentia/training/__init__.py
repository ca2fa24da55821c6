"""Training of an ensemble: hyperparameter selection, the training loop, early stopping and constraints."""
