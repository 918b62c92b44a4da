"""One module for each format.

It has `read(builder)`. Where labels can be written, it has `write(dataset, changes)`, and `arrange(dataset, changes)`
if files change their places. Where other formats can be converted to it, it has `create(images, changes, one_file)`.
"""
