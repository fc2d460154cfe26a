"""Private. Compaction: choosing which tables to merge, and merging them into new ones."""
