"""Reads Connect Four positions as JSON, each as its columns played, and prints the exact score of every move there."""

import json
import sys

from bitbully import BitBully, Board

solver = BitBully()
print(json.dumps([solver.score_all_moves(Board(moves)) for moves in json.load(sys.stdin)]))
