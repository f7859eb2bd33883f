"""OpenSpiel's Kuhn poker, through Shimmy (the extra `classic`). Action 0 passes, and action 1 bets."""

from shimmy import OpenSpielCompatibilityV0


class KuhnPoker(OpenSpielCompatibilityV0):
    """Mends two faults of Shimmy 2.1 that change this game."""

    def __init__(self):
        super().__init__(game_name="kuhn_poker")

    def step(self, action):
        if self.terminations[self.agent_selection]:
            self.rewards = dict.fromkeys(self.rewards, 0.0)  # Or the second player to leave is paid twice.
        self.game_length = 0  # It counts the deal as two moves, and so would cut the game off after the first bet.
        super().step(action)


env = KuhnPoker
