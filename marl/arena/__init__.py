"""Evaluating and watching players: tournaments, sweeps, best responses, human play, video, reports and export."""
