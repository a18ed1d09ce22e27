"""A drop-in for PET, the finder behind the Python Environments extension of VS Code."""
