"""How well the ensemble predicts, and which inputs it relies on."""
