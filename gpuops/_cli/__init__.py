"""The commands of `python -m gpuops`."""
