"""The captions of figures whose report has no sections of its own, by the figure's name."""

CAPTIONS = {
    "mesh": "The cells, with each named boundary in a colour.",
    "solution": "u at the last time.",
    "path": "X in space and time. Beyond one dimension, its last snapshot.",
    "measurements": "X as the kernels at the first locations see it.",
    "estimates": "The estimates of D, with their 95% intervals.",
    "profile": "The posterior of D, with its pointwise and simultaneous 95% bands.",
    "posterior": "The posterior of D, against its normal limit.",
    "spectrum": "The measurements' spectrum. A departure from the line shows what the model lacks.",
    "replicates": "The errors over many paths. If the intervals are right, they are normal.",
    "reaction": "The posterior of f, with 95% bands that hold at each point and at all at once.",
    "contraction": "The error as the noise falls. The theory's rate is drawn through one point.",
    "activator": "The activator around the cell, in one run.",
    "repolarisation": "The time until the front has moved to the other side.",
    "front_splitting": "How often the new front has more than one peak.",
}
