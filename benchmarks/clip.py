"""Makes docs/atari.gif: the policies that come with marl, side by side, each against its game's console."""

import subprocess
import tempfile

import imageio_ffmpeg
from common import HERE

import marl

GAMES = ("pong", "boxing", "tennis", "surround")

with tempfile.TemporaryDirectory() as folder:
    films = [marl.record(f"pretrained:{game}", "console", out=f"{folder}/{game}.mp4", max_steps=400) for game in GAMES]
    steps = (
        f"hstack={len(GAMES)},fps=15,scale=960:-2:flags=neighbor,split[a][b];[a]palettegen=32[p];[b][p]paletteuse=none"
    )
    inputs = [word for film in films for word in ("-t", "15", "-i", film)]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", *inputs, "-filter_complex", steps]
    subprocess.run([*command, HERE.parent / "docs/atari.gif"], check=True)
