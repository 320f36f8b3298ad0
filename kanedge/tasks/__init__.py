"""The kinds of model, each in a folder of its own."""
