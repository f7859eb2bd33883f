"""Keeps results.json, and generates the docs' tables and the Deep Sea plot from it.

Run this file to generate them without measuring anything. A page shows a table between the lines
`<!-- table: NAME -->` and `<!-- end of table -->`.
"""

import json
import re

from filelock import FileLock
from learning.cases import ROOT, read_cases

FILE = ROOT / "benchmarks/results.json"
PAGES = [ROOT / f"docs/{name}.md" for name in ("results", "speed", "atari", "memory", "cooperative")]
MARKED = re.compile(r"(<!-- table: (?P<name>[\w-]+) -->\n).*?(<!-- end of table -->)", re.DOTALL)
LOCK = FileLock(FILE.with_suffix(".lock"))


def read():
    """`learning` has an entry for each case, and each `peers-*` section one for each row of beside_peers.py."""
    return json.loads(FILE.read_text())


def record(section, name, entry):
    """Replace one entry, and update the docs. The file is read under a lock, so processes can record side by side."""
    with LOCK:
        recorded = read()
        recorded[section][name] = entry
        _write(FILE, json.dumps(recorded, indent=1) + "\n")
        write_pages()
        if section == "learning" and read_cases()[name].table == "deep-sea":
            plot_deep_sea()


def _write(path, text):
    draft = FILE.with_name(f"{path.name}.draft")
    draft.write_text(text)
    draft.replace(path)


def current_entry(case, entries):
    """A case's entry, unless it has none or the case has been changed since."""
    entry = entries.get(case.name)
    return entry if entry and entry["recipe"] == case.recipe else None


def number(value):
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 3):.4g}"


def budget(case):
    if case.minutes:
        return f"{case.minutes:g} min" if case.minutes >= 1 else f"{60 * case.minutes:g} s"
    return f"{case.steps} env steps" if case.steps else ""


def origin(entry):
    """The code and the machine that gave an entry."""
    cores = "1 core" if entry["cores"] == 1 else f"{entry['cores']} cores"
    return f"{entry['release']} ({entry['commit']}), {cores} of {entry['machine']}"


def _span(values, spell):
    low, high = spell(min(values)), spell(max(values))
    return low if low == high else f"{low} to {high}"


def _count(steps):
    return f"{steps / 1e6:.3g}M" if steps >= 999_500 else f"{steps / 1e3:.3g}k"


def _training(case, runs, entry):
    """The time and env steps of each run. An entry whose runs' own steps are unknown may have a `step_range`."""
    steps = [run["steps"] for run in runs if run["steps"]] or entry.get("step_range")
    seconds = [run["seconds"] for run in runs if run["seconds"]]
    time = budget(case) if case.minutes else f"{_span(seconds, '{:,.0f}'.format)} s" if seconds else ""
    return ", ".join(filter(None, [time, steps and f"{_span(steps, _count)} steps"]))


def _target(case, name):
    low, high = case.at_least.get(name), case.at_most.get(name)
    if isinstance(low, bool) or (low is not None and low == high):
        return number(low)
    return " and ".join(f"{sign} {number(bound)}" for sign, bound in (("≥", low), ("≤", high)) if bound is not None)


def _case_rows(case, entry):
    """A row for each figure of each variant. What the rows share is in the first of them."""
    if entry is None:
        rows = [{"Figure": name, "Target": _target(case, name)} for name in case.targeted] or [{}]
        rows[0] |= {"Training": budget(case), "Measured with": "not measured yet"}
    else:
        rows = []
        for variant in case.variants or [""]:
            runs, first = [run for run in entry["runs"] if run["variant"] == variant], len(rows)
            for name in dict.fromkeys([*(name for run in runs for name in run["figures"]), *case.targeted]):
                values, target = [run["figures"].get(name) for run in runs], _target(case, name)
                if target:
                    target += ": met" if all(case.meets(name, value) for value in values) else ": **missed**"
                figure = f"{variant}: {name}" if variant else name
                rows.append({"Figure": figure, "By seed": "; ".join(map(number, values)), "Target": target})
            rows[first]["Training"] = _training(case, runs, entry)
        rows[0]["Measured with"] = origin(entry)
    rows[0] |= {"Case": f"`{case.name}`<br>{case.about}", "Published": case.published}
    return rows


def _peer_row(entry):
    return {
        "Same work": entry["work"],
        "Peer": entry["peer"],
        "Samples a step": ", ".join(f"{samples:,.0f}" for samples in entry.get("samples", ())),
        "Steps/s: peer, marl": " and ".join(f"{rate:,.0f}" for rate in entry.get("rates", ())),
        "Ratio": f"{entry['ratio']:.1f}" + (" ({:.1f} to {:.1f})".format(*entry["range"]) if "range" in entry else ""),
        "In fp32": f"{entry['fp32_ratio']:.1f}" if "fp32_ratio" in entry else "",
        "Target": f"≥ {entry['target']:g}: " + ("met" if entry["ratio"] >= entry["target"] else "**missed**"),
        "Measured with": origin(entry),
    }


def _markdown(rows, columns):
    """A table, without the columns that are empty in every row."""
    columns = [column for column in columns if any(row.get(column) for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def tables():
    """Every generated table as Markdown, by name."""
    recorded, rows = read(), {}
    entries = recorded.pop("learning")
    for case in read_cases().values():
        rows.setdefault(case.table, []).extend(_case_rows(case, current_entry(case, entries)))
    columns = ("Case", "Training", "Figure", "By seed", "Target", "Published", "Measured with")
    generated = {name: _markdown(own, columns) for name, own in rows.items()}
    for name, section in recorded.items():
        peer_rows = [_peer_row(entry) for entry in section.values()]
        generated[name] = _markdown(peer_rows, peer_rows[0])
    return generated


def pages():
    """The text that each page should have, by path."""
    generated = tables()

    def filled(marked):
        return f"{marked[1]}\n{generated.pop(marked['name'])}\n{marked[3]}"

    texts = {page: MARKED.sub(filled, page.read_text()) for page in PAGES}
    if generated:
        raise LookupError(f"no page has the markers of these tables: {', '.join(generated)}")
    return texts


def write_pages():
    for page, text in pages().items():
        if text != page.read_text():
            _write(page, text)


def plot_deep_sea():
    from matplotlib.figure import Figure  # Slow to import, and the tables do not need it.

    figure, entries = Figure(figsize=(6, 3.4), layout="constrained"), read()["learning"]
    axes, limit = figure.subplots(), 10_000
    for index, case in enumerate(case for case in read_cases().values() if case.table == "deep-sea"):
        runs = entry["runs"] if (entry := current_entry(case, entries)) else []
        points = [(int(run["variant"].removeprefix("size ")), run["figures"]["episodes to solve"]) for run in runs]
        solved, unsolved = [point for point in points if point[1]], [(size, limit) for size, own in points if not own]
        for shown, style, label in ((solved, "o-", case.about), (unsolved, "x", f"{case.about}: not solved")):
            if shown:
                axes.plot(*zip(*shown, strict=True), style, color=f"C{index}", label=label)
    axes.set(xlabel="size", ylabel="episodes to solve", xticks=range(10, 51, 10), ylim=(0, 1.05 * limit))
    axes.legend(loc=(0.02, 0.68), frameon=False)
    figure.savefig(ROOT / "docs/deep-sea.png", dpi=110)


if __name__ == "__main__":
    with LOCK:
        write_pages()
        plot_deep_sea()
