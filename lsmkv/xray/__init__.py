"""Private. Ways to see inside a store: `dump` for one file, `report` for the whole tree."""
