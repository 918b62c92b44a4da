from reground_verifier.locate import build_locator

__all__ = ["build_locator"]
