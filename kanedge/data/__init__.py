"""What tasks share about data: label formats, splits, audit findings and synthetic inputs."""
