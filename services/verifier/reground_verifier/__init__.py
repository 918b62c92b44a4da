"""The verifier: judges a name against a region, and locates a phrase."""
