"""`reground serve` as an ML back end of Label Studio."""
