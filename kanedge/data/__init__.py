"""Labelled images: folder layouts, mask codings, splits and augmentation."""
