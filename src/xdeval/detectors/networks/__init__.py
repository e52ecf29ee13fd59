"""The detectors' PyTorch modules. Importing any file here imports PyTorch."""
