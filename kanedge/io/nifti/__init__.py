"""NIfTI scans: finding, reading and writing them."""
