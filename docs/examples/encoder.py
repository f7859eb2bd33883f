"""A custom encoder: a residual tower for a board."""

from torch import nn


class Tower(nn.Module):
    def __init__(self, shape, width=32, blocks=2):
        """`shape` is that of one input: (channels, height, width) for a board or picture, or (features,)."""
        super().__init__()
        self.stem = nn.Conv2d(shape[0], width, 3, padding=1)
        self.blocks = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(blocks))

    def forward(self, boards):
        features = self.stem(boards).relu()
        for block in self.blocks:
            features = (features + block(features)).relu()
        return features
