"""Turns a screen into each agent's own view of it: the nearest sprites of each kind, and the ground around its own."""

import cv2
import numpy as np

from marl.arrays import Array
from marl.errors import MarlError
from marl.pipeline import pictures
from marl.pipeline.components import Components, find_components
from marl.pipeline.sprite_settings import SpriteSettings

SMALL_AREA = 12
"""The most pixels in a small sprite, such as a ball or a missile. It is another kind than a large one of its grey."""
BOX_SIZE, OFFSET_SCALE = 6, 8
GRIDS = [(5, 2, 4), (9, 4, 8), (7, 12, 24)]  # Cells along a side, and a cell's width and height.
REGION_GRID = (5, 4, 8)
BLOCK = np.ones((2, 4), np.uint8)
"""Floor is joined in such blocks, so that a crack between two bricks is no way through."""
_GRID_CELLS = sum(side**2 for side, _, _ in (*GRIDS, REGION_GRID))


class SpriteViews:
    """Computes the agents' views of grey screens. A view is a row of bytes, in three parts.

    1. `BOX_SIZE` numbers for each of `slot_count` sprites, as in `Components.boxes`, with zeros for an empty slot. The
       agent's own sprite comes first, then the other players', then each kind's from the nearest on. "Mine" and
       "theirs" are kinds, so that the view means the same to every agent.
    2. Whether the columns, and the rows, are to be read flipped.
    3. Grids around the own sprite, already flipped: one of how much floor can be reached from each point, and then a
       fine, a middle and a coarse one of each cell's share that is not floor.
    """

    def __init__(self, settings: SpriteSettings, height: int, width: int) -> None:
        self._settings, self._size = settings, np.array([width, height])
        scenery = pictures.from_text(settings.scenery)
        if len(scenery) != 2 * height * width or max(height, width) > 256:
            raise MarlError(f"pipeline.sprites was not made for pictures of {height}x{width}. Leave the crop and size.")
        self.scenery = scenery.reshape(2, height, width)
        self._player_greys = np.array([player.grey for player in settings.players])
        self._usual, self._spread = (
            np.array([getattr(player, name) for player in settings.players]) for name in ("usual", "spread")
        )
        players = len(settings.players)
        self._seating = (np.arange(players)[:, None] + np.arange(players)) % players
        sizes = np.array(
            [settings.player_slots] * len({*self._player_greys}) + [own[1:] for own in settings.slots] + [(1, 1)]
        )
        self.kinds = np.full((players, 256), len(sizes) - 1)
        for kinds, seated in zip(self.kinds, self._seating, strict=True):
            greys = [*dict.fromkeys(self._player_greys[seated]), *(own[0] for own in settings.slots)]
            kinds[greys] = np.arange(len(greys))
        self.greys = sizes[self.kinds[0]].any(axis=1) & (np.arange(256) != settings.floor)
        self.greys[self._player_greys] = True
        self.room, self._first_slot = sizes.ravel(), players + sizes.cumsum() - sizes.ravel()
        self.slot_count = players + int(sizes.sum())
        self.shape = (players, BOX_SIZE * self.slot_count + 2 + _GRID_CELLS)
        self.lines = np.full(2, np.inf)
        for symmetry in settings.symmetries:
            self.lines["xy".index(symmetry.axis)] = symmetry.line
        self.recolouring = np.arange(256, dtype=np.uint8)
        for grey, usual in settings.console_greys:
            self.recolouring[grey] = usual

    def merged(self, picture: Array, previous: Array) -> Array:
        """A picture with the frame before it where it shows only floor, for sprites that flicker."""
        is_floor = (picture == self._settings.floor).view(np.uint8)
        return cv2.copyTo(previous, is_floor, picture.copy()).reshape(picture.shape)

    def __call__(self, batch: Array) -> Array:
        """The views [count, agents, bytes] of grey pictures [count, height, width, 1], which may be changed."""
        batch = self._in_usual_greys(batch[..., 0])
        found = find_components(batch, self.scenery, self.greys)
        boxes = np.zeros((len(batch), self.shape[0], self.slot_count, BOX_SIZE), np.uint8)
        stored = (found.boxes * [1, 1, 1, 1, OFFSET_SCALE, OFFSET_SCALE] + [0, 0, 0, 0, 128, 128]).clip(0, 255)
        players = self._find_players(found, len(batch))
        boxes[:, :, : self.shape[0]] = np.vstack([stored, np.zeros(BOX_SIZE)])[players[:, self._seating]]
        centres = np.vstack([found.boxes[:, :2], self._size / 2])[players]

        others = np.setdiff1d(np.arange(len(stored)), players, assume_unique=True)
        picture, agent = np.broadcast_arrays(found.picture[others], np.arange(self.shape[0])[:, None])
        kind = 2 * self.kinds[:, found.grey[others]] + (found.area[others] <= SMALL_AREA)
        distance = np.abs(found.boxes[others, :2] - centres[picture, agent]).sum(axis=-1)
        rank = _ranks((picture * self.shape[0] + agent) * len(self.room) + kind, distance)
        fits = rank < self.room[kind]
        boxes[picture[fits], agent[fits], (self._first_slot[kind] + rank)[fits]] = stored[others[fits.nonzero()[1]]]

        flips = centres > self.lines
        around = (batch == self._settings.floor).view(np.uint8), centres, np.where(flips, -1, 1)[..., None]
        parts = [
            boxes.swapaxes(2, 3).reshape(*flips.shape[:2], -1),
            flips,
            self._regions(*around),
            *self._ground(*around),
        ]
        return np.concatenate(parts, axis=2, dtype=np.uint8, casting="unsafe")

    def _in_usual_greys(self, batch: Array) -> Array:
        if self._settings.console_greys:
            shares = (batch[:, ::16, ::16] == self._settings.console_greys[0][0]).mean(axis=(1, 2))
            for picture in np.flatnonzero(shares > (batch[:, ::16, ::16] == self._settings.floor).mean(axis=(1, 2))):
                batch[picture] = cv2.LUT(batch[picture], self.recolouring)
        return batch

    def _find_players(self, found: Components, count: int) -> Array:
        """The component of each picture and player that is most like the player's usual sprite; -1 for none."""
        component, player = (found.grey[:, None] == self._player_greys).nonzero()
        misfit = np.square((found.boxes[component, :4] - self._usual[player]) / self._spread[player]).sum(axis=1)
        best = _ranks(found.picture[component] * self.shape[0] + player, misfit) == 0
        players = np.full((count, self.shape[0]), -1)
        players[found.picture[component[best]], player[best]] = component[best]
        return players

    def _ground(self, is_floor: Array, centres: Array, signs: Array) -> list[Array]:
        """Each grid's cells around `centres` [count, agents, 2]. What lies beyond the picture is not floor."""
        edges = np.concatenate([np.outer(cell, np.arange(side + 1) - side / 2) for side, *cell in GRIDS], axis=1)
        lines = np.floor(centres[..., None] + signs * edges + 0.5).astype(np.int64)
        columns, rows = lines.clip(0, self._size[:, None]).transpose(2, 0, 1, 3)
        corners = rows[..., :, None] * (self._size[0] + 1) + columns[..., None, :]
        sums = np.stack([cv2.integral(own).take(at) for own, at in zip(is_floor, corners, strict=True)])
        floor, grids, start = np.abs(np.diff(np.diff(sums, axis=2), axis=3)), [], 0
        for side, width, height in GRIDS:
            cells = floor[..., start : start + side, start : start + side].reshape(*floor.shape[:2], -1)
            grids.append(255 - cells * 255 // (width * height))
            start += side + 1
        return grids

    def _regions(self, is_floor: Array, centres: Array, signs: Array) -> Array:
        """For each point of a grid around `centres`, how small the connected floor there is: 255 where it has none."""
        (side, *cell), (high, wide) = REGION_GRID, BLOCK.shape
        points = centres[..., None] + signs * np.outer(cell, np.arange(side) - side // 2)
        columns, rows = points.clip(0, self._size[:, None] - 1).astype(np.int64).transpose(2, 0, 1, 3)
        shares = []
        for own, row, column in zip(is_floor, rows // high, columns // wide, strict=True):
            at = row[:, :, None], column[:, None, :]
            blocks = cv2.erode(own, BLOCK, anchor=(0, 0))[::high, ::wide]
            labels: Array = cv2.connectedComponents(blocks, connectivity=4)[1]
            shares.append(np.bincount(labels.ravel())[labels[at]] * blocks[at] / blocks.size)
        return (255 - 255 * np.sqrt(shares)).reshape(*centres.shape[:2], -1)


def _ranks(groups: Array, values: Array) -> Array:
    """Each value's place in its group, from the lowest."""
    order = np.lexsort((values.ravel(), groups.ravel()))
    ordered, ranks = groups.take(order), np.empty(groups.size, np.int64)
    ranks[order] = np.arange(groups.size) - np.searchsorted(ordered, ordered)
    return ranks.reshape(groups.shape)
