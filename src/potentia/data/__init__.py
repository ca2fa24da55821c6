"""Convert the user's tables, target and sampling arguments to typed columns and a sampling design."""
