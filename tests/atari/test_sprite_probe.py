"""What random play tells of real cartridges, against their own memory."""

from functools import cache

import numpy as np
import pytest
import torch
from helpers import play, spec_for, train

import marl
from marl.atari.game import AtariGame
from marl.atari.sprites import sprite_pipeline
from marl.pipeline.settings import PipelineSettings
from marl.pipeline.sprites import SpriteViews
from marl.probing.default_pipeline import default_pipeline


@cache
def probed(game):
    cartridge = spec_for(game).game.family.cartridge
    return cartridge, PipelineSettings(frame_skip=4, **sprite_pipeline(cartridge, 4))


def own_places(game, actions, frames, console=False):
    """The column and row of each player's own sprite, before and after the joysticks are held."""
    cartridge, pipeline = probed(game)
    top, bottom, *_ = pipeline.crop
    views = SpriteViews(pipeline.sprites, bottom - top, 160)
    copy = AtariGame(cartridge, PipelineSettings(), gray=True, console=console)
    copy.reset(1)
    screens = np.stack([copy.hold([0, 0], 4), copy.hold(actions, frames)])[:, top:bottom, :, None]
    return views(screens.copy())[..., [0, views.slot_count]].astype(int)


@pytest.mark.parametrize(
    ("game", "player", "action", "step"),
    [
        ("boxing", 0, 5, (0, 1)),
        ("boxing", 1, 2, (0, -1)),
        *(("surround", player, 1, (0, -1)) for player in (0, 1)),
        *(("tennis", player, 3, (1, 0)) for player in (0, 1)),
    ],
)
def test_a_player_s_own_sprite_is_the_one_that_its_joystick_moves(game, player, action, step):
    (_, still), (_, moved) = (
        own_places(game, [held * (seat == player) for seat in (0, 1)], 20) for held in (0, action)
    )
    assert np.dot(moved[player] - still[player], step) > 3
    assert moved[1 - player].tolist() == still[1 - player].tolist()


def test_surround_s_console_has_other_colours_and_the_same_view():
    usual, console = (own_places("surround", [0, 0], 1, console)[0] for console in (False, True))
    assert usual[0, 0] > 100 > usual[1, 0]
    assert console.tolist() == usual.tolist()


def test_flicker_is_pooled_only_where_there_is_some():
    assert [probed(game)[1].max_pool for game in ("boxing", "joust")] == [False, True]


def test_a_game_of_slow_ticks_skips_more_frames_unless_told_otherwise():
    def frame_skip(name, **given):
        return default_pipeline(spec_for(name).game, given, tries_sprites=True)["frame_skip"]

    assert [frame_skip("surround"), frame_skip("tennis"), frame_skip("surround", frame_skip=4)] == [8, 4, 4]


class Idle:
    """Takes the first action that it is left."""

    def act(self, turn):
        return turn.masks.argmax(axis=-1)


@pytest.mark.parametrize("game", ["pong", "tennis"])
def test_a_policy_that_never_wants_to_serve_is_never_fined(game):
    rules = spec_for(game).game.family.default_pipeline(spec_for(game).game, {}, tries_sprites=False)
    fines = []
    for pipeline in (rules, rules | {"serve_every": 0}):
        buffer, decisions, _ = play(spec_for(game, pipeline), 300, [Idle(), Idle()])
        fines.append(-sum(buffer.rewards(own.after(1)).sum() for own in decisions.values()))
    assert fines[0] == 0 < fines[1]


def test_a_policy_that_never_wants_to_move_still_plays_othello():
    game = spec_for("othello").game
    rules = game.family.default_pipeline(game, {}, tries_sprites=False)
    buffer, decisions, _ = play(spec_for("othello", rules), 1000, [Idle(), Idle()])
    assert any((buffer.rewards(own.after(1)) > 0).any() for own in decisions.values())


@pytest.mark.parametrize("algo", ["rainbow", "ppo"])
def test_a_saved_player_sees_the_raw_screen_and_is_made_to_serve(algo):
    _, pipeline = probed("tennis")
    table = pipeline.model_dump(include={"crop", "grayscale", "resize", "sprites", "frame_stack", "perspective"})
    run = train("tennis", algo=algo, steps=200, pipeline=table, env={"copies": 2}, learner={"batch_size": 16})
    assert run.updates["shared"] > 0
    lineup = marl.load(run)
    env, player = lineup.make_env(), lineup.player("second_0", sample=False)
    observation = env.reset(seed=1)[0]["second_0"]
    actions = [player.act(observation) for _ in range(4 * 18)]
    assert actions[-1] in lineup.pipeline.serves
    assert player.inputs()[-1].sum() == 9
    assert torch.from_numpy(player.inputs()[0])[0, -1, 0] > 0


def test_a_central_team_sees_no_flips_and_members_see_their_own():
    teams = {"right": ["first_0", "third_0"], "left": ["second_0", "fourth_0"]}
    small = {"env": {"copies": 2}, "learner": {"batch_size": 16}, "pipeline": {"frame_stack": 1}}
    for algo, flips in (("branching", 0), ("vdn", 1)):
        run = train("volleyball_pong", algo=algo, steps=120, mapping={"teams": teams}, **small)
        assert run.updates
        assert len(marl.load(run).pipeline.sprites.symmetries) == flips


def test_sprites_of_a_game_with_fewer_players_are_refused():
    with pytest.raises(marl.MarlError, match="made for a game of 2, and this has 4"):
        spec_for("warlords", probed("boxing")[1].model_dump())
