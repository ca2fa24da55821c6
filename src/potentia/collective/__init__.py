"""Collective interpretation of the members' weights: the prototype, and the history of Kamimura's measures."""
