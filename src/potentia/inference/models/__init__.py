"""The models of the outcome: the classical one, the networks, and the working model that nests both."""
