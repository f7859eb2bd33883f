"""Finding an env, the pipeline, the codecs, and the vector of seats."""
