"""Draws docs/performance.svg from the first table of docs/performance.md. Run it after that table changes."""

import re
from pathlib import Path
from xml.sax.saxutils import escape

DOCS = Path(__file__).resolve().parents[2] / "docs"
WIDTH, LABELS, LONGEST_BAR, ROW = 730, 180, 470, 22
OURS, OTHERS = "#2a78d6", "#b4b2a9"

table = next(block for block in (DOCS / "performance.md").read_text().split("\n\n") if block.startswith("| Work"))
rows = [(work, who, float(time)) for work, who, time in re.findall(r"^\| (.+?) \| (.+?) \| ([\d.]+) s", table, re.M)]
scale, shapes, y, heading = LONGEST_BAR / max(seconds for *_, seconds in rows), [], 0, ""
for work, who, seconds in rows:
    if work != heading:
        y, heading = y + ROW + 8, work
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(work)}</text>')
    y += ROW
    length, colour = round(seconds * scale), OURS if who == "keelstack" else OTHERS
    shapes += [
        f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(who)}</text>',
        f'<rect x="{LABELS}" y="{y - 13}" width="{length}" height="16" fill="{colour}"/>',
        f'<text x="{LABELS + length + 6}" y="{y}">{seconds} s</text>',
    ]
frame = f'viewBox="0 0 {WIDTH} {y + ROW}" width="{WIDTH}" font-family="sans-serif" font-size="13"'
lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', '<rect width="100%" height="100%" fill="white"/>']
(DOCS / "performance.svg").write_text("\n".join([*lines, *shapes, "</svg>\n"]))
