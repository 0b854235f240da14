"""The steps of a fit: the MAP estimate, the size of the model, the challenges and the draws."""
