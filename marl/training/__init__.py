"""The one loop; a run's whole config, built from presets, files and flags; progress and logs."""
