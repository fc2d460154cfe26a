"""Private. The LSM tree itself. It sees keys and entries as bytes, and nothing else."""
