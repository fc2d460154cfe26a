"""Private. Python objects to bytes and back: keys, values, hashes and the envelope of a file."""
