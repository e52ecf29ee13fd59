"""Faster forms of PyTorch's operators, and the devices that they run on."""
