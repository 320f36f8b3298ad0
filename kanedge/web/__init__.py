"""The guarded web server that the studio and the cart share."""
