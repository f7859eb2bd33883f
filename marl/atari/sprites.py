"""Watches random play of an Atari game, to find the settings that show it as sprites."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.atari.cartridge import Cartridge
from marl.atari.game import AtariGame
from marl.pipeline import pictures
from marl.pipeline.components import Components, find_components
from marl.pipeline.settings import PipelineSettings
from marl.pipeline.sprites import SMALL_AREA

_SAMPLES, _PACE_SAMPLES = 144, 16
_FRAMES_APART = 25  # Holding an action this long carries sprites all over the screen, and an odd number sees flicker.
_SAMPLES_PER_TRIAL, _TRIAL_FRAMES = 4, (14, 18)
_MARGIN = 0.14  # Of the screen's height.
_LEAST_SHARE, _LEAST_STAYING = (
    0.15,
    0.9,
)  # Of the samples that show scenery, and of those after which it is still there.
_LARGEST_PLAYER, _TERRAIN_AREA = 600, 2000  # In pixels.
_LEAST_FLICKER = 0.05  # Of the sprites' pixels.
_LEAST_SPREAD = (20, 20, 2, 2)
_SLOTS_PER_KIND, _MOST_SLOTS = 2, 12


@cache
def sprite_pipeline(cartridge: Cartridge, frame_skip: int) -> dict[str, Any]:
    """Pipeline settings that show each player the game's sprites, from its own."""
    samples, trials = _watch(cartridge)
    top, bottom = _field_of_play(samples[:, -1])
    samples, trials = samples[..., top:bottom, :], trials[..., top:bottom, :]
    screens = np.ascontiguousarray(samples[:, -1])
    is_terrain = np.bincount(screens[::8].ravel(), minlength=256) > _TERRAIN_AREA * len(screens[::8])
    floor = _floor(trials, is_terrain)
    scenery = _scenery(screens, floor)
    greys = np.arange(256) != floor
    found = find_components(screens, scenery, greys)
    players = _players(
        [
            [find_components(np.ascontiguousarray(own), scenery, greys) for own in pair]
            for pair in trials.transpose(1, 2, 0, 3, 4)
        ]
    )
    blinks = (samples[:, 0] == samples[:, 2]) & (samples[:, 0] != samples[:, 1])
    sprites = _slots(found, [player["grey"] for player in players], is_terrain) | {
        "players": players,
        "floor": floor,
        "scenery": pictures.to_text(scenery),
        "console_greys": _console_greys(cartridge, floor),
        "symmetries": [
            {"axis": axis, "line": line - top * (axis == "y"), "reverses": reverses}
            for axis, line, reverses in cartridge.symmetries
        ],
        "joystick": cartridge.joystick,
    }
    return {
        "crop": [top, bottom, 0, screens.shape[2]],
        "grayscale": True,
        "max_pool": bool(frame_skip > 1 and blinks.sum() > _LEAST_FLICKER * found.area[~is_terrain[found.grey]].sum()),
        "resize": [],
        "sprites": sprites,
        "frame_stack": 3,
        "perspective": "none" if len({player["grey"] for player in players}) == len(players) else "indicator",
    }


@cache
def changes_per_frame(cartridge: Cartridge) -> float:
    """The share of frames in random play that differ from the one before."""
    game, rng = _started(cartridge, console=False), np.random.default_rng(0)
    held = rng.integers(len(cartridge.joystick_codes), size=(_PACE_SAMPLES, cartridge.players)).tolist()
    screens = (game.hold(actions, 1) for actions in held for _ in range(_FRAMES_APART))
    return float(np.mean([(before != after).any() for before, after in pairwise(screens)]))


def _watch(cartridge: Cartridge) -> tuple[Array, Array]:
    """Samples [count, 3, height, width] of three frames running, and trials [count, players, 2, height, width].

    A trial plays on twice from one state, and only one player's action differs.
    """
    game, rng = _started(cartridge, console=False), np.random.default_rng(0)
    samples, trials = [], []
    for sample in range(_SAMPLES):
        actions = rng.integers(len(cartridge.joystick_codes), size=cartridge.players).tolist()
        samples.append([game.hold(actions, frames) for frames in (_FRAMES_APART - 2, 1, 1)])
        if game.is_over:
            game.reset(None)
        elif sample % _SAMPLES_PER_TRIAL == 0:
            state, screens, frames = game.state(), [], int(rng.integers(*_TRIAL_FRAMES))
            for player in (None, *range(cartridge.players)):
                changed = [
                    _opposite(cartridge, own, rng) if place == player else own for place, own in enumerate(actions)
                ]
                screens.append(game.hold(changed, frames))
                game.restore(state)
            trials.append([(screens[0], screen) for screen in screens[1:]])
    return np.array(samples), np.array(trials)


def _started(cartridge: Cartridge, console: bool) -> AtariGame:
    game = AtariGame(replace(cartridge, frame_cap=sys.maxsize), PipelineSettings(), gray=True, console=console)
    game.reset(1)
    return game


def _opposite(cartridge: Cartridge, action: int, rng: np.random.Generator) -> int:
    """A random action that tilts the joystick another way than `action`."""
    joystick = cartridge.joystick
    return int(rng.choice([other for other, position in enumerate(joystick) if position[:2] != joystick[action][:2]]))


def _field_of_play(screens: Array) -> tuple[int, int]:
    """The first and last rows of the playing field, without the scores and clocks near the top and bottom edges."""
    height = screens.shape[1]
    changes = (screens != screens[0]).any(axis=(0, 2))
    bands = np.flatnonzero(np.diff(changes, prepend=False, append=False)).reshape(-1, 2).tolist()
    top = max((end for _, end in bands if end <= _MARGIN * height), default=0)
    return top, min((start for start, _ in bands if start >= (1 - _MARGIN) * height), default=height)


def _floor(trials: Array, is_terrain: Array) -> int:
    """The terrain's grey that the players most often move over. Trials count alike, since a screen may flash."""
    votes = np.full(256, 1e-6)
    for pair in trials.reshape(-1, 2, *trials.shape[-2:]):
        counts = np.bincount(pair[:, pair[0] != pair[1]].ravel(), minlength=256)
        votes += counts / max(int(counts.sum()), 1)
    return int((votes * is_terrain).argmax())


def _scenery(screens: Array, floor: int) -> Array:
    """The two greys that each pixel keeps the longest, or else the floor. Tennis's lines change with the ends."""
    scenery, most = np.full((2, *screens.shape[1:]), floor, np.uint8), np.zeros(screens.shape[1:], np.uint8)
    for grey in np.setdiff1d(screens[::8], [floor]):
        shows = screens == grey
        shown, stayed = shows[:-1].sum(axis=0, dtype=np.uint8), (shows[:-1] & shows[1:]).sum(axis=0, dtype=np.uint8)
        stands = (shown >= _LEAST_SHARE * len(screens)) & (stayed >= _LEAST_STAYING * shown)
        is_first = stands & (shown > most)
        scenery[1] = np.where(is_first, scenery[0], np.where(stands, grey, scenery[1]))
        scenery[0][is_first], most[is_first] = grey, shown[is_first]
    return scenery


def _players(trials: Sequence[Sequence[Components]]) -> list[dict[str, Any]]:
    """Each player's sprite: the grey that answers its joystick more than the others', and what that looks like."""
    answers = []
    for pair in trials:
        rows = np.vstack([np.column_stack([own.picture, own.grey, own.area, own.boxes[:, :4]]) for own in pair])
        rows, counts = np.unique(rows, axis=0, return_counts=True)
        answers.append(rows[(counts == 1) & (rows[:, 2] <= _LARGEST_PLAYER)])
    largest = np.zeros((len(trials), _SAMPLES, 256))
    for own, rows in zip(largest, answers, strict=True):
        np.maximum.at(own, tuple(rows[:, :2].astype(int).T), rows[:, 2])
    votes = np.log1p(largest).sum(axis=1)
    players = []
    for rows, grey in zip(answers, (votes - 0.9 * votes.min(axis=0)).argmax(axis=1).tolist(), strict=True):
        own = rows[rows[:, 1] == grey] if len(rows) else np.ones((1, 7))
        usual = np.average(own[:, 3:], axis=0, weights=own[:, 2])
        spread = np.maximum(np.average((own[:, 3:] - usual) ** 2, axis=0, weights=own[:, 2]) ** 0.5, _LEAST_SPREAD)
        players.append({"grey": grey, "usual": usual.round().tolist(), "spread": spread.round().tolist()})
    return players


def _slots(found: Components, player_greys: list[int], is_terrain: Array) -> dict[str, Any]:
    """Room for the sprites that are often seen. If there are too many, the rare kinds go first, as a ball is one."""
    counts = np.zeros((_SAMPLES, 256, 2), np.int64)
    np.add.at(counts, (found.picture, found.grey, (found.area <= SMALL_AREA).astype(int)), 1)
    usual = np.quantile(counts, 0.9, axis=0, method="higher")
    np.subtract.at(usual[:, 0], player_greys, 1)
    usual[is_terrain, 0] = 0
    wanted = usual.clip(0, _SLOTS_PER_KIND)
    player_slots, wanted[player_greys] = wanted[player_greys].max(axis=0), 0
    order = usual.argsort(axis=None, kind="stable")
    wanted.put(order[wanted.take(order).cumsum() > _MOST_SLOTS], 0)
    listed = np.setdiff1d(np.union1d(found.grey, np.flatnonzero(is_terrain)), player_greys)
    listed = listed[is_terrain[listed] | usual[listed].any(axis=1)]
    return {"player_slots": player_slots.tolist(), "slots": np.column_stack([listed, wanted[listed]]).tolist()}


def _console_greys(cartridge: Cartridge, floor: int) -> list[tuple[int, int]]:
    """Which of the usual greys each grey of the one-player mode stands in place of, if it has another floor."""
    if cartridge.console_mode is None:
        return []
    own, usual = (_started(cartridge, console).hold([0] * cartridge.players, 2) for console in (True, False))
    pairs = [(grey, int(np.bincount(usual[own == grey]).argmax())) for grey in np.unique(own).tolist()]
    return [] if (floor, floor) in pairs else sorted(pairs, key=lambda pair: pair[1] != floor)
