"""Private. One SSTable: an immutable file of sorted rows, with an index and a Bloom filter."""
