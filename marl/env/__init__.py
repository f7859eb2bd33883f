"""Finding an env, and adapting each convention to one interface."""
