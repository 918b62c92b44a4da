"""Reground inside other tools."""
