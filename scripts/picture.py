"""Draws a terminal's cells as a picture. Needs the DejaVu fonts."""

from __future__ import annotations

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont
from rich.color import Color
from rich.style import Style
from textual.strip import Strip

_WIDTH, _HEIGHT, _FONT_SIZE, _MARGIN = 12, 24, 20, 12
# Drawn as shapes, so that neighbours meet: left, top, right and bottom, in eighths of a cell.
_SHAPES = {block: (0, 7 - number, 8, 8) for number, block in enumerate("▁▂▃▄▅▆▇█")} | {"▌": (0, 0, 4, 8)}


def picture(lines: Sequence[Strip]) -> Image.Image:
    fonts = [ImageFont.truetype(name, _FONT_SIZE) for name in ("DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf")]
    size = lines[0].cell_length * _WIDTH + 2 * _MARGIN, len(lines) * _HEIGHT + 2 * _MARGIN
    image = Image.new("RGB", size, _colours(next(iter(lines[0])).style or Style())[1])
    draw = ImageDraw.Draw(image)
    for row, line in enumerate(lines):
        cells = ((character, segment.style or Style()) for segment in line for character in segment.text)
        for column, (character, style) in enumerate(cells):
            x, y, (ink, ground) = _MARGIN + column * _WIDTH, _MARGIN + row * _HEIGHT, _colours(style)
            draw.rectangle((x, y, x + _WIDTH - 1, y + _HEIGHT - 1), ground)
            if shape := _SHAPES.get(character):
                left, top, right, bottom = (n * side // 8 for n, side in zip(shape, (_WIDTH, _HEIGHT) * 2, strict=True))
                draw.rectangle((x + left, y + top, x + right - 1, y + bottom - 1), ink)
            else:
                draw.text((x, y), character, ink, fonts[bool(style.bold)])
    return image.quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)


def _colours(style: Style) -> tuple[str, str]:
    ink, ground = ((colour or Color.default()).get_truecolor().hex for colour in (style.color, style.bgcolor))
    return (ground, ink) if style.reverse else (ink, ground)
