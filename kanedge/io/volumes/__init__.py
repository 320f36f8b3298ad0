"""Volumes as NIfTI, NRRD, MetaImage and DICOM series, and finding the files of each scan."""
