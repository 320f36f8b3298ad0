"""Labelled volumes, in the plain, Decathlon and BraTS layouts."""
