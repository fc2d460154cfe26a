"""Private. The engine: it changes the tree, and keeps it safe on disk. Start at engine.py."""
