"""Trains and judges the cases of cases.toml.

A case that runs with its own settings replaces its entry in results.json, and the docs' tables are generated again.
With any setting changed, it only prints. Other flags, after the cases, go to `marl train`: --algo FILE.py:Class or
--set learner.discount=0.9, for example.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

import results
from common import machine, provenance
from common import marl as command
from learning import judges
from learning.cases import located, read_cases

import marl


def train(case, flags, folder):
    """Train with the CLI, or finish a run that is already in `folder`. Returns its env steps and wall time."""
    if folder.exists():
        run = command("resume", folder)
        return {"steps": run["step"], "seconds": round(run["seconds"], 1)}
    start = time.perf_counter()
    run = command("train", located(case.env), *flags, "--out", folder)
    return {"steps": run["step"], "seconds": round(time.perf_counter() - start, 1)}


def train_while_judging(case, flags, judge):
    """Train in this process, for a judge that must see every episode. The flags become `marl.Trainer`'s settings."""
    parser = argparse.ArgumentParser(prog=case.name, argument_default=argparse.SUPPRESS, allow_abbrev=False)
    for flag in ("algo", "selfplay", "steps", "env", "init", "config", "device", "ray"):
        parser.add_argument(f"--{flag}")
    for flag, kind in (("minutes", float), ("seed", int), ("workers", int)):
        parser.add_argument(f"--{flag}", type=kind)
    parser.add_argument("--set", action="append")
    parser.add_argument("--trust", action="store_true")
    start = time.perf_counter()
    with marl.Trainer(located(case.env), **vars(parser.parse_args(flags))) as trainer:
        figures = judge(trainer)
        return {"steps": trainer.clock.step, "seconds": round(time.perf_counter() - start, 1), "figures": figures}


def measure(case, extra_flags, home):
    """Yield a record of each run of a case as soon as it is judged. Run folders go into `home`."""
    options = dict(case.judge)
    judge = getattr(judges, options.pop("name"))
    if case.player:
        yield {"variant": "", "seed": None, "steps": None, "seconds": None, "figures": judge(case.player, **options)}
        return
    players = {}
    for variant, seed in product(case.variants or [""], case.seeds):
        flags = [*case.train_flags(variant), *extra_flags, "--seed", str(seed)]
        folder, record = home / f"{variant} seed {seed}".strip().replace(" ", "-"), {"variant": variant, "seed": seed}
        if judge is judges.deep_sea_episodes:
            yield record | train_while_judging(case, flags, judge)
        elif judge is judges.tournament:
            players[folder] = record | train(case, flags, folder)
        else:
            yield record | train(case, flags, folder) | {"figures": judge(folder, **options)}
    if players:
        for record, figures in zip(players.values(), judge(list(players), **options), strict=True):
            yield record | {"figures": figures}


def run_case(own, options, extra_flags, home):
    """Measure a case as the command line has changed it, and record it if nothing was changed."""
    case, is_fresh, origin, runs = changed(own, options), not home.exists(), provenance(), []
    print(f"{case.name}: {case.about}", flush=True)
    for run in measure(case, extra_flags, home):
        run["figures"] = {name: rounded(value) for name, value in run["figures"].items()}
        runs.append(run)
        print(describe(run), flush=True)
    met = case.is_met(runs)
    verdict = {True: "target met", False: "TARGET MISSED", None: "no target"}[met]
    if case != own or extra_flags:
        print(f"{case.name}: {verdict}; not recorded, as its settings were changed", flush=True)
    elif not is_fresh:
        print(f"{case.name}: {verdict}; not recorded, as {home} held earlier runs", flush=True)
    else:
        results.record("learning", case.name, origin | {"recipe": case.recipe, "met": met, "runs": runs})
        print(f"{case.name}: {verdict}; recorded", flush=True)


def changed(case, options):
    """The case with the command line's seeds, budget and number of games."""
    if options.seeds:
        case = replace(case, seeds=options.seeds)
    if options.minutes is not None or options.steps is not None:
        case = replace(case, minutes=options.minutes, steps=options.steps)
    if options.games is not None:
        judge = case.judge | {key: options.games for key in ("games", "episodes") if key in case.judge}
        if "opponents" in judge:
            judge["opponents"] = [opponent | {"games": options.games} for opponent in judge["opponents"]]
        case = replace(case, judge=judge)
    return case


def rounded(value):
    """Targets such as a return of exactly 0.99 must not hang on float32's last digits."""
    return value if value is None or isinstance(value, int) else round(float(value), 4)


def describe(run):
    lines = [f"    {name}: {results.number(value)}" for name, value in run["figures"].items()]
    if run["seed"] is not None:
        label = f"{run['variant']}, seed {run['seed']}".removeprefix(", ")
        lines.insert(0, f"  {label}: {run['steps']:,} env steps in {run['seconds']:,.0f} s")
    return "\n".join(lines)


def list_cases(cases):
    recorded, width = results.read()["learning"], max(len(case.name) for case in cases)
    for case in cases:
        entry = results.current_entry(case, recorded)
        count = len(case.seeds) * max(len(case.variants), 1)
        work = "no training" if case.player else f"{count} x {results.budget(case) or 'its own budget'}"
        print(f"{case.name:{width}}  {work:20}  {results.origin(entry) if entry else 'not measured yet'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="a name, or a pattern like 'spread-*'; by default all")
    parser.add_argument("--list", action="store_true", help="show the cases, their budgets and their last measurement")
    parser.add_argument("--seeds", "--seed", type=int, nargs="+")
    parser.add_argument("--minutes", type=float, help="each run's budget, in place of the case's")
    parser.add_argument("--steps", help="the same, in env steps")
    parser.add_argument("--games", type=int, help="games or episodes for each match or evaluation")
    parser.add_argument("--out", type=Path, help="keep the runs in OUT/CASE/; those already there are resumed")
    options, extra_flags = parser.parse_known_args()

    known, chosen = read_cases(), {}
    for pattern in options.cases or ["*"]:
        matching = {name: case for name, case in known.items() if fnmatchcase(name, pattern)}
        if not matching:
            parser.error(f"no case is named {pattern}. --list shows them, and they go before any flag of `marl train`.")
        chosen |= matching
    if options.list:
        list_cases(chosen.values())
        return

    print(machine(), flush=True)
    failed = []
    for name, case in chosen.items():
        with tempfile.TemporaryDirectory(prefix="marl-") as scratch:
            try:
                run_case(case, options, extra_flags, (options.out or Path(scratch)).resolve() / name)
            except (subprocess.CalledProcessError, marl.MarlError) as error:
                print(f"{name}: {error}", file=sys.stderr)
                failed.append(name)
    if failed:
        sys.exit(f"These cases did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
