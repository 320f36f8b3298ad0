"""From a network to a validated bundle. `pipeline.compile` lists the stages."""
