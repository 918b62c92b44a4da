"""The mapper: free text to the nearest class, and regions and names to vectors."""
