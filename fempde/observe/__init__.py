"""From a solution to readings: designs, sensors, noise and compression."""
