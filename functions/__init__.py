"""The Lambda functions. In each, `handler.py` is the entry point and does nothing else."""
