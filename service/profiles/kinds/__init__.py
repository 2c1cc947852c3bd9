"""One module per model kind. Each names its kind in `KIND`."""
