"""A few shapes, in the colours of the web pages. Text stays text, whatever it holds."""

from html import escape

from lsmkv._text import printable, shorten

INK, QUIET, LINE, PAPER = "#1d2330", "#5b6372", "#dcdde0", "#ffffff"
ONE, ZERO, PROBE = "#9aa5b8", "#eef0f4", "#f5b800"
SKIP, FOUND, WASTED, GONE = "#1565c0", "#1b7a43", "#bf4a00", "#8244b8"

WIDTH, MARGIN = 720, 16
INNER = WIDTH - 2 * MARGIN
LINE_LETTERS = 96  # about as many as fit across a picture


class Picture:
    """Shapes on a white card, which reads on a dark page too. (0, 0) is just under the title."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._shapes: list[str] = []
        self.text(0, -18, shorten(title, 80), size=14, bold=True)

    def box(
        self, x: float, y: float, width: float, height: float, fill: str, edge: str = "none"
    ) -> None:
        self._add("rect", x=x, y=y, width=width, height=height, rx=2, fill=fill, stroke=edge)

    def dot(self, x: float, y: float, fill: str, radius: float = 4) -> None:
        self._add("circle", cx=x, cy=y, r=radius, fill=fill)

    def line(self, *points: tuple[float, float], colour: str = LINE, width: float = 1) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self._add("polyline", points=path, fill="none", stroke=colour, stroke_width=width)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        colour: str = INK,
        *,
        size: int = 12,
        anchor: str = "start",
        bold: bool = False,
    ) -> None:
        """`y` is the middle of the letters. `anchor` is "start", "middle" or "end"."""
        self._add(
            "text",
            escape(shorten(printable(text), LINE_LETTERS + 20)),
            x=x,
            y=y + size / 3,
            fill=colour,
            font_size=size,
            font_weight=700 if bold else 400,
            text_anchor=anchor,
        )

    def svg(self, height: float) -> str:
        """The finished picture, whose shapes take up `height`."""
        top = 2 * MARGIN + 10
        height = round(top + height + MARGIN)
        return "\n".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
                f'viewBox="0 0 {WIDTH} {height}" role="img" font-family="Arial, sans-serif">',
                f"<title>{escape(printable(self._title))}</title>",
                f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="8" '
                f'fill="{PAPER}" stroke="{LINE}"/>',
                f'<g transform="translate({MARGIN} {top})">',
                *self._shapes,
                "</g></svg>\n",
            ]
        )

    def _add(self, tag: str, markup: str = "", **attributes: str | float) -> None:
        pairs = (
            f'{name.replace("_", "-")}="{value if isinstance(value, str) else round(value, 1)}"'
            for name, value in attributes.items()
        )
        self._shapes.append(f"<{tag} {' '.join(pairs)}>{markup}</{tag}>")
