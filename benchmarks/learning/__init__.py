"""The parts of learn.py: its cases, their judges, and scripted opponents."""
