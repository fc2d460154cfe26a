"""Bloom filters and their relatives."""
