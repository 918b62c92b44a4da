"""Work that goes through the queue: interactive calls, and jobs over whole datasets."""
