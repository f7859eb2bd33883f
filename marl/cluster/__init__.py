"""Work outside this process: on Ray, or in new processes."""
