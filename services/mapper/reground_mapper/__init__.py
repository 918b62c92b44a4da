"""The mapper: free text to the nearest class, by sentence embedding."""
