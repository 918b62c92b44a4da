"""What every service shares: images, regions, vocabularies, views, datasets, protocols and VLM back ends."""
