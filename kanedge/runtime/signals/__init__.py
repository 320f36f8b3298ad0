"""Running an autoencoder on a signal."""
