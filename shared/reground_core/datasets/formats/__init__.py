"""One module for each format, with `read(builder)` and, where labels can be written, `write(dataset, changes)`."""
