"""Files on disk, figures and the report, made from plain values."""
