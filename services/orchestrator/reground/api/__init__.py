"""The orchestrator's REST routes."""
