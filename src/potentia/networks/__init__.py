"""Kamimura's methods on plain arrays, for networks from any library."""
