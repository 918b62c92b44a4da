"""A matcher scores phrases against an image, and shows the attention behind each score. One file for each family."""
