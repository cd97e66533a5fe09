"""The chart: a panel of bars for each of the main workloads, as self-contained SVG."""

from collections.abc import Iterator
from html import escape

from .plan import SHM, TARPC, TARPC_TCP, TCP, TLS, TONIC, UNIX
from .results import Results, Series

SAME_HOST = {
    "Ninf": "ninf",
    "bare shared memory": SHM,
    "bare Unix socket": UNIX,
    "Open MPI": "mpi-shm",
    "tarpc": TARPC,
    "tonic": TONIC,
    "Ray": "ray",
    "Dask": "dask",
}
NETWORK = {
    "Ninf": "ninf-tcp",
    "Ninf with TLS": "ninf-tls",
    "bare TCP": TCP,
    "bare rustls": TLS,
    "Open MPI": "mpi-tcp",
    "tarpc": TARPC_TCP,
    "tonic": TONIC,
}
FUNCTIONS = {
    "Ninf's executor": "ninf-executor",
    "ProcessPoolExecutor": "process-pool",
    "Ray": "ray",
    "Dask": "dask",
    "Parsl": "parsl",
}
POOLS = {"Ninf": "ninf", "Ninf from Python": "ninf-py", **FUNCTIONS}
PROGRAMS = {
    "Ninf": "ninf-run",
    "xargs": "xargs",
    "GNU parallel": "parallel",
    "HyperQueue": "hyperqueue",
}
PANELS = [
    ("Empty call, same host", "empty", SAME_HOST),
    ("Empty call over TCP", "empty", NETWORK),
    ("1 MiB in, same host", "in_1MiB", SAME_HOST),
    ("1 MiB in over TCP", "in_1MiB", NETWORK),
    ("64 MiB in, same host", "in_64MiB", SAME_HOST),
    ("64 MiB in over TCP", "in_64MiB", NETWORK),
    ("Pipelined calls on two workers", "pipelined", SAME_HOST),
    ("Pipelined calls over TCP", "pipelined", NETWORK),
    ("Trivial tasks, in maps of 1,000", "tasks", POOLS),
    ("Runs of a program", "true", PROGRAMS),
    ("A Python function's round trip", "empty", FUNCTIONS),
    ("16 workers, from exec to first results", "start_16", SAME_HOST),
]
WIDTH, LABEL, BAR, ROW, TOP = 440, 140, 170, 20, 40
HEIGHT = 9 * ROW + 24
COLOURS = {"Ninf": "#1f66c1", "bare": "#c9ced6"}
OTHERS = "#7d8590"
CAPTION = (
    "Bars show speed, so longer is better. Medians; lines span the rounds. "
    "Pale bars are bare transports."
)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def panel(title: str, bars: dict[str, Series]) -> Iterator[str]:
    yield text(16, 12, title, 'font-weight="bold" font-size="13"')
    least = min(min(series.costs) for series in bars.values())
    ranked = sorted(bars.items(), key=lambda bar: bar[1].cost)
    for row, (label, series) in enumerate(ranked, 1):
        y, length = row * ROW + 2, BAR * least / series.cost
        colour = COLOURS.get(label[:4], OTHERS)
        ends = [LABEL + BAR * least / cost for cost in series.costs]
        yield text(LABEL - 6, y + 11, label, 'text-anchor="end"')
        yield f'<path d="M{LABEL} {y}h{max(length, 1):.1f}v14H{LABEL}z" fill="{colour}"/>'
        yield f'<path d="M{min(ends):.1f} {y + 7}H{max(ends):.1f}" stroke="#1f2328"/>'
        yield text(max(ends) + 6, y + 11, str(series))


def svg(results: Results) -> str:
    parts: list[str] = []
    for title, measure, peers in PANELS:
        found = {name: results.best(measure, names) for name, names in peers.items()}
        if bars := {name: series for name, series in found.items() if series}:
            row, column = divmod(len(parts), 2)
            place = f"translate({column * WIDTH} {TOP + row * HEIGHT})"
            lines = [f'<g transform="{place}">', *panel(title, bars), "</g>"]
            parts.append("\n".join(lines))
    width, height = 2 * WIDTH, TOP + (len(parts) + 1) // 2 * HEIGHT
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" '
        'fill="#1f2328">\n<title>Ninf beside other ways of making a call</title>\n'
        '<rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([head, text(16, 22, CAPTION), *parts, "</svg>\n"])
