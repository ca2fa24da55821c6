"""Compiled kernels for training and evaluating networks, and the flat arrays that they work on.

Other packages call the kernels only through `network` and `encoded_table`, which check the shapes of the arguments.
"""
