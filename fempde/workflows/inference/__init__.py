"""The steps of a fit: the data, the model, the search for its mode and size, the checks."""
