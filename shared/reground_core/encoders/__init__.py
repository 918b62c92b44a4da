"""Regions and names as vectors."""
