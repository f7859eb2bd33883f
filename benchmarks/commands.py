"""Every algorithm and every command, on a small input and a large one that no default was tuned on."""

import argparse
import tempfile
import time
from contextlib import chdir

from common import machine
from common import marl as command
from timing import rates, stepping

import marl
from marl.learners.registry import BUILT_IN

SMALL, LARGE = "leduc_holdem", "tennis"
FOR_TEAMS = "simple_reference", "entombed_cooperative"


def algorithms():
    print("| Env steps/s | Small | Large |")
    for name, algorithm in BUILT_IN.items():
        if algorithm.online_algo or name == "alphazero":  # It steps no env, or can search neither of these.
            continue
        cells = []
        for env in (SMALL, LARGE) if algorithm.teams == "if given" else FOR_TEAMS:
            starts = {"learning_starts": 200} if "learning_starts" in algorithm.Settings.model_fields else {}
            with marl.Trainer(env, algo=name, learner=starts) as trainer:
                while min(trainer.updates.values()) < 5:
                    trainer.step()
                cells.append(f"{rates(stepping(trainer), rounds=1, seconds=options.seconds)[0]:,.0f}")
        print("", f"`{name}`", *cells, "", sep=" | ", flush=True)


def seconds_of(work, *arguments, **settings):
    start = time.perf_counter()
    work(*arguments, **settings)
    return time.perf_counter() - start


def act_microseconds(run):
    """For each call of `act`, in whole episodes with new players. Three in four only repeat an action in Atari."""
    lineup, spent, calls = marl.load(run), 0.0, 0
    env = lineup.make_env()
    env = getattr(env, "aec_env", env)
    while calls < 4000:
        env.reset(seed=calls)
        players = {agent: lineup.player(agent) for agent in env.agents}
        for agent in env.agent_iter(2000):
            observation, _, terminated, truncated, info = env.last()
            start = time.perf_counter()
            action = None if terminated or truncated else players[agent].act(observation, info)
            spent, calls = spent + time.perf_counter() - start, calls + (action is not None)
            env.step(action)
    return 1e6 * spent / calls


def commands(env, games):
    """Seconds through the CLI, and through Python once the imports are done."""
    cap, few = {"max_steps": 1000}, {"selfplay.snapshots": 4}
    calls = {
        "train": ([env], {"steps": "10k", "set": few}),
        "resume": (["RUN"], {"steps": "12k"}),
        "eval": (["RUN"], {"episodes": games} | cap),
        "match": (["RUN", "random"], {"games": games} | cap),
        "tournament": (["RUN"], {"games": games // 4} | cap),
        "report": (["RUN"], {}),
        "check": ([env], {}),
        "export": (["RUN"], {"out": "policy.onnx"}),
    }
    times = {}
    for name, (arguments, settings) in calls.items():
        for way in ("cli", "python"):
            given = [f"{env}-{way}" if argument == "RUN" else argument for argument in arguments]
            own = settings | ({"out": f"{env}-{way}"} if name == "train" else {})
            if way == "cli":
                flags = [f"--{key.replace('_', '-')}={value}" for key, value in own.items() if key != "set"]
                flags += [f"--set={key}={value}" for key, value in own.get("set", {}).items()]
                times[name] = f"{seconds_of(command, name, *given, *flags):.1f} s"
            else:
                function = getattr(marl, "evaluate" if name == "eval" else name)
                times[name] += f", {seconds_of(function, *given, **own):.1f} s"
    return times | {"act": f"{act_microseconds(f'{env}-python'):.0f} µs"}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["algorithms", "commands"])
parser.add_argument("--seconds", type=float, default=4)
options = parser.parse_args()
print(machine())
if "algorithms" in options.parts:
    algorithms()
if "commands" in options.parts:
    with tempfile.TemporaryDirectory() as home, chdir(home):
        small, large = commands(SMALL, 1000), commands(LARGE, 8)
    print(
        "| CLI, Python | Small | Large |",
        *(f"| `{name}` | {small[name]} | {large[name]} |" for name in small),
        sep="\n",
    )
