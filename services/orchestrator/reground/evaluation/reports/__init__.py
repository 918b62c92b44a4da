"""Runs, for people to read. A report needs no inference."""
