"""Problem files, formulas, tables and image stacks, read into plain values."""
