"""Kuhn poker (the extra `openspiel`), as an example of a file that builds on an OpenSpiel game.

Action 0 passes, and action 1 bets. Players see their card and the pot, where `openspiel:kuhn_poker` shows the bets.
"""

from marl.env.openspiel import make_game


def env(render_mode=None):
    return make_game("kuhn_poker", information_state=False, render_mode=render_mode)
