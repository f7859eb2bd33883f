"""Judging and watching players: tournaments, exploiting, human play, video, reports and export."""
