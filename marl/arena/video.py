"""Records a game as an MP4 or GIF video."""

import os
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np

from marl.arena.exhibition import Exhibition, QuitGame
from marl.arrays import Array
from marl.env.catalog import EnvName
from marl.errors import MarlError
from marl.matches.conditions import Conditions, PlayOptions, conditions_for
from marl.matches.episodes import own_cast
from marl.matches.pairings import Cast, pairings
from marl.matches.players import PlayerName, find_player, name_player
from marl.settings import Share
from marl.store import code
from marl.store.files import write_atomically

GIF_SECONDS = 30
_GIF_FRAME_RATE = 20
_FORMATS: dict[str, dict[str, Any]] = {
    ".mp4": {"macro_block_size": 1, "output_params": ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-preset", "veryfast"]},
    ".gif": {
        "macro_block_size": 1,
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "quality": None,
        "output_params": ["-vf", "split[a][b];[a]palettegen[colours];[b][colours]paletteuse=dither=none"],
    },
}


class _Options(PlayOptions):
    epsilon: Share


def record(
    a: PlayerName,
    b: PlayerName | None = None,
    *,
    out: str | os.PathLike[str],
    env: EnvName | None = None,
    epsilon: float = 0.0,
    trust: bool = False,
    **options: Any,
) -> Path:
    """Record one game of `a` against `b`, or of a run in its own seats, as `.mp4` or as `.gif` (its first 30 seconds).

    `options` are `seed`, `sticky_actions`, `openings`, `max_steps`, `sample` and `set`, as in `marl.match`.
    `epsilon` is the chance of a random action on each turn, as in `marl.evaluate`.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() not in _FORMATS:
        raise MarlError(f"a video's name should end in .mp4 or .gif, and {path} does not.")
    with code.trusting(trust):
        players = [find_player(name_player(player)) for player in (a, b) if player is not None]
        parsed = _Options.of(epsilon=epsilon, **options)
        conditions = replace(conditions_for(players, env, parsed), epsilon=parsed.epsilon)
        game = conditions.game
        cast = own_cast(game, players[0], find_player) if b is None else pairings(game, *players)[0].cast
        write_atomically(path, film(conditions, cast, path.suffix.lower()))
    return path


def film(conditions: Conditions, cast: Cast, suffix: str, seconds: float = np.inf) -> bytes:
    """The bytes of a video of one game, up to `seconds` long."""
    env_id, is_gif = conditions.game.env.id, suffix == ".gif"
    with closing(Exhibition(conditions, cast)) as game, tempfile.TemporaryDirectory() as folder:
        stride = max(round(game.frame_rate / _GIF_FRAME_RATE), 1) if is_gif else 1
        last_frame = game.frame_rate * min(seconds, GIF_SECONDS if is_gif else seconds)
        file, (height, width, _) = Path(folder, f"film{suffix}"), _picture(game, env_id).shape
        writer = imageio_ffmpeg.write_frames(
            str(file), (width, height), fps=game.frame_rate / stride, ffmpeg_log_level="error", **_FORMATS[suffix]
        )

        def write_frame() -> None:
            writer.send(np.ascontiguousarray(_picture(game, env_id), np.uint8))

        def before_frame() -> None:
            if game.frames % stride == 0:
                write_frame()
            if game.frames >= last_frame:
                raise QuitGame

        with closing(writer):
            writer.send(None)
            if game.play(before_frame):
                write_frame()
        return file.read_bytes()


def _picture(game: Exhibition, env_id: str) -> Array:
    picture = game.render()
    if not isinstance(picture, np.ndarray):
        raise MarlError(f"{env_id} cannot be filmed: it needs 'rgb_array' in metadata['render_modes'], and a render().")
    return picture
