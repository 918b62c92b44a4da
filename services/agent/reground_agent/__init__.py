"""The agent: proposes names for a region."""
