"""What `reground demo` shows. scikit-image ships the pictures, so none is downloaded."""
