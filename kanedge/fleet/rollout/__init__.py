"""Remote control: models go out to robots, and doubtful frames come back."""
