"""Private. The LSM tree as readers see it: memtables, sorted runs, and how they are searched."""
