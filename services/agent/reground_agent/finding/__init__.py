"""Proposing regions."""
