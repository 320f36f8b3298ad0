"""Video through PyAV. FFmpeg hides damage so that a film plays on, and here it is found again."""
