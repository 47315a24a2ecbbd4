"""Draws the speed table of docs/performance.md as docs/speed.svg: a bar for each row."""

from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
LEFT, UNIT, LINE, TOP, LONGEST = 400, 36, 15, 46, 12


def draw(rows: list[list[str]]) -> str:
    height, width = TOP + LINE * len(rows) + 10, LEFT + UNIT * LONGEST + 50
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-size="11">',
        "<style>text { font-family: sans-serif }</style>",
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{LEFT}" y="16" font-size="13">Times as fast as the fastest peer; a black mark is the target</text>',
    ]
    for times in (1, 2, 4, 6, 8, 10, 12):
        x = LEFT + UNIT * times
        parts.append(f'<path d="M{x} {TOP - 6}V{height - 8}" stroke="#ccc"/>')
        parts.append(f'<text x="{x}" y="{TOP - 10}" text-anchor="middle">{times}</text>')
    for i, (model, weights, audio, threads, way, _, _, _, ratio, target, *_) in enumerate(rows):
        unusual = [weights] * (weights != "Q8_0") + ["1 thread"] * (threads == "1") + [way.removeprefix("library")]
        label = ", ".join(part.strip(", ") for part in [model, audio, *unusual] if part)
        y, length = TOP + LINE * i, UNIT * min(float(ratio), LONGEST)
        colour = "#c44" if "missed" in target else "#47a"
        parts.append(f'<text x="{LEFT - 6}" y="{y + 9}" text-anchor="end">{escape(label)}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{LINE - 4}" fill="{colour}"/>')
        parts.append(f'<path d="M{LEFT + UNIT * float(target.split(",")[0]):.0f} {y}v{LINE - 4}" stroke="black"/>')
        parts.append(f'<text x="{LEFT + length + 4:.0f}" y="{y + 9}">{ratio}</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    lines = page[page.index("| Model | Weights |") :].split("\n\n")[0].splitlines()[2:]
    (DOCS / "speed.svg").write_text(draw([[cell.strip() for cell in line.split("|")[1:]] for line in lines]))
