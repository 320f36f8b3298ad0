from kanedge.models.architecture import Architecture

AUTOENCODERS: dict[str, Architecture] = {}
