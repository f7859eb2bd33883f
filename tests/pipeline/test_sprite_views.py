"""Sprites on drawn pictures, where the answers are known."""

import numpy as np
import pytest
import scipy
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from marl.errors import MarlError
from marl.networks.sprites import SpriteEncoder
from marl.pipeline import pictures
from marl.pipeline.components import find_components
from marl.pipeline.observation_spec import Input
from marl.pipeline.sprite_settings import SpriteSettings
from marl.pipeline.sprites import BOX_SIZE, SpriteViews
from marl.settings import parse

HEIGHT, WIDTH, FLOOR, WALL, RED, BLUE, BALL = 60, 80, 10, 50, 100, 150, 200
JOYSTICK = [(0, 0, False), (1, 0, False), (-1, 0, False), (0, 1, False), (0, -1, False), (0, 0, True)]
FLIPS = [{"axis": "x", "line": 40, "reverses": "x"}, {"axis": "y", "line": 30, "reverses": "y"}]


def drawn(*sprites, floor=FLOOR):
    """A picture with rectangles of (grey, left, top, width, height)."""
    picture = np.full((HEIGHT, WIDTH, 1), floor, np.uint8)
    for grey, left, top, width, height in sprites:
        picture[top : top + height, left : left + width] = grey
    return picture


def settings_of(scenery=(), **changes):
    players = [{"grey": grey, "usual": (40, 30, 4, 6), "spread": (20, 20, 2, 2)} for grey in (RED, BLUE)]
    layers = pictures.to_text(np.stack([drawn(*scenery), drawn()]))
    table = {"players": players, "floor": FLOOR, "scenery": layers, "player_slots": (1, 0), "joystick": JOYSTICK}
    return parse(SpriteSettings, table | {"slots": [(BALL, 0, 2), (WALL, 0, 0)]} | changes)


def boxes_of(picture, **changes):
    """For each agent, the column, row, width and height in each slot."""
    views = SpriteViews(settings_of(**changes), HEIGHT, WIDTH)
    rows = views(picture[None].copy())[0, :, : BOX_SIZE * views.slot_count]
    return rows.reshape(2, BOX_SIZE, -1)[:, :4].swapaxes(1, 2).tolist()


@given(arrays(np.uint8, (2, 9, 12), elements=st.sampled_from([0] * 14 + [1, 2]), fill=st.nothing()))
def test_components_are_those_of_scipy_with_gaps_of_two_pixels_closed(batch):
    found = find_components(batch, np.zeros((2, 9, 12), np.uint8), np.arange(256) > 0)
    right = []
    for picture, grey in np.ndindex(2, 3):
        is_lit = np.pad((batch[picture] == grey) & (grey > 0), 1)
        labels, count = scipy.ndimage.label(scipy.ndimage.binary_dilation(is_lit, np.ones((3, 3))), np.ones((3, 3)))
        for label in range(1, count + 1):
            rows, columns = (is_lit & (labels == label)).nonzero()
            box = (columns.mean() - 0.5, rows.mean() - 0.5, np.ptp(columns) + 1, np.ptp(rows) + 1)
            right.append((picture, grey, len(rows), *np.round(box, 6)))
    ours = zip(found.picture, found.grey, found.area, *found.boxes[:, :4].round(6).T, strict=True)
    assert sorted(ours) == sorted(right)


def test_each_agent_sees_its_own_sprite_first_and_the_nearest_of_a_kind_next():
    picture = drawn(
        (RED, 10, 10, 4, 6), (BLUE, 60, 40, 4, 6), (BALL, 20, 12, 2, 2), (BALL, 50, 50, 2, 2), (RED, 30, 2, 20, 2)
    )
    red, blue, bar, near_red, near_blue, none = (
        [12, 13, 4, 6],
        [62, 43, 4, 6],
        [40, 3, 20, 2],
        [21, 13, 2, 2],
        [51, 51, 2, 2],
        [0] * 4,
    )
    assert boxes_of(picture) == [
        [red, blue, bar, none, near_red, near_blue, none, none],
        [blue, red, none, bar, near_blue, near_red, none, none],
    ]


def test_scenery_is_no_sprite_and_a_new_grey_takes_the_spare_slot():
    line = (RED, 0, 50, 80, 2)
    own, *others, spare, _ = boxes_of(drawn(line, (RED, 10, 44, 4, 6), (77, 30, 30, 6, 6)), scenery=[line])[0]
    assert (own, spare) == ([12, 47, 4, 6], [33, 33, 6, 6])
    assert not np.any(others)


def test_the_console_s_colours_are_read_as_the_usual_ones():
    usual = drawn((RED, 10, 10, 4, 6), (BLUE, 60, 40, 4, 6))
    other = drawn((BLUE, 10, 10, 4, 6), (FLOOR, 60, 40, 4, 6), floor=99)
    greys = [(99, FLOOR), (BLUE, RED), (FLOOR, BLUE)]
    assert boxes_of(other, console_greys=greys) == boxes_of(usual, console_greys=greys) == boxes_of(usual)


def test_a_dark_sprite_that_flickers_is_kept():
    views, puck = SpriteViews(settings_of(), HEIGHT, WIDTH), drawn((0, 5, 5, 2, 2))
    assert (views.merged(drawn(), puck) == puck).all()
    assert (views.merged(puck, drawn()) == puck).all()


def test_the_ground_shows_a_wall_beside_the_own_sprite_and_the_picture_s_edge():
    views = SpriteViews(settings_of(), HEIGHT, WIDTH)
    row = views(drawn((RED, 8, 24, 4, 8), (WALL, 16, 0, 2, HEIGHT))[None])[0, 0]
    middle = row[-(81 + 49) : -49].reshape(9, 9)
    assert middle[4].tolist() == [255, 255, 0, 0, 255, 0, 128, 0, 0]


@pytest.mark.parametrize(
    ("axes", "order"), [((2,), [0, 2, 1, 3, 4, 5]), ((1,), [0, 1, 2, 4, 3, 5]), ((1, 2), [0, 2, 1, 4, 3, 5])]
)
def test_a_flipped_game_gives_the_same_features_and_flipped_actions(axes, order):
    settings = settings_of(symmetries=FLIPS)
    views = SpriteViews(settings, HEIGHT, WIDTH)
    encoder = SpriteEncoder(Input("sprites", (2, views.shape[1]), (HEIGHT, WIDTH), slots=views.slot_count), settings)
    frames = np.stack(
        [drawn((RED, 10 + t, 10, 4, 6), (BALL, 20, 12 + 2 * t, 2, 2), (WALL, 2, 0, 4, 20)) for t in (0, 1)]
    )
    stacks = torch.from_numpy(np.stack([views(own.copy())[:, 0] for own in (frames, np.flip(frames, axes))]))
    plain, flipped = encoder(stacks)
    assert (plain != flipped).sum() == len(axes)  # The flags that tell of the flip.
    assert plain.abs().sum() > 10
    outputs = encoder.steer(torch.arange(6.0).square().expand(2, -1), stacks)
    assert outputs[0].unique().numel() == 6
    assert outputs[1].tolist() == outputs[0, order].tolist()


def test_settings_that_do_not_fit_are_refused():
    with pytest.raises(MarlError, match="not made for pictures of 30x80"):
        SpriteViews(settings_of(), 30, WIDTH)
    with pytest.raises(MarlError, match="turn every action into an action"):
        settings_of(symmetries=FLIPS, joystick=JOYSTICK[:2])


def test_a_dead_end_shows_less_floor_than_the_open_court():
    views = SpriteViews(settings_of(), HEIGHT, WIDTH)
    walls = (WALL, 8, 0, 4, 24), (WALL, 8, 32, 4, 28)
    row = views(drawn((RED, 8, 24, 4, 8), *walls)[None])[0, 0]
    regions = row[BOX_SIZE * views.slot_count + 2 :][:25].reshape(5, 5)
    assert regions[2].tolist() == [int(255 - 255 * (width / WIDTH) ** 0.5) for width in (8, 8, 0, 68, 68)]
