"""Private. What users hold: Python objects go in, and bytes go on to the engine."""
