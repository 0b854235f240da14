"""What the `fempde spde` commands do, each as one call, and their results."""
