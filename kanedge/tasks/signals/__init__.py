"""Autoencoders of 1D signals: anomaly detection, denoising, imputation and generation."""
