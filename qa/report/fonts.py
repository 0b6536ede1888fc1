"""Fonts for the text of figures, which may be in any script."""

import logging

from matplotlib import font_manager

logger = logging.getLogger(__name__)

_DEFAULT_FAMILY = "DejaVu Sans"  # ships with matplotlib, so most reports are the same on every machine


def select_font_families(text: str) -> list[str]:
    """Return the default family, and installed ones for the characters of `text` that it lacks."""
    missing = {ord(character) for character in text if character.isprintable()}
    missing -= font_manager.get_font(font_manager.findfont(_DEFAULT_FAMILY)).get_charmap().keys()
    families = [_DEFAULT_FAMILY]
    for path in sorted(font_manager.findSystemFonts()) if missing else ():  # matplotlib's own list may be older
        try:
            font = font_manager.get_font(path)
            if font.style_name.lower() in ("regular", "book", "medium") and (
                found := missing & font.get_charmap().keys()
            ):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing -= found
        except (RuntimeError, NotImplementedError):  # a bitmap font, such as colour emoji
            continue
    if missing:
        characters = "".join(map(chr, sorted(missing)))
        logger.warning(
            "No installed font has %s, so figures show boxes. Install one, such as Noto Sans CJK.", characters
        )
    return families
