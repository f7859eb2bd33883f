"""What lives on disk: the run folder, atomic files, format versions, and the user's own code."""
