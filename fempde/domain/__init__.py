"""Where the equation holds: boxes, shapes and mesh files, periodicity and point location."""
