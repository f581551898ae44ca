"""Selection of a Chinese font for matplotlib, whose default font has no Chinese glyphs."""

from contextlib import suppress

from kgner.errors import KgnerError

# Linux, then Windows, then macOS. Of Noto's collection, matplotlib may list only the JP face,
# which has every simplified character too.
FAMILIES = (
    "Noto Sans CJK SC",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Source Han Sans CN",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Microsoft YaHei",
    "SimHei",
    "SimSun",
    "PingFang SC",
    "Hiragino Sans GB",
    "Heiti SC",
    "Arial Unicode MS",
    "Noto Sans CJK JP",
    "Droid Sans Fallback",
)


def use_chinese_font() -> None:
    """Add the installed Chinese fonts to `font.family`, or raise KgnerError if there is none."""
    import matplotlib

    families = _list_installed_families()
    if not families:
        _rescan_fonts()
        families = _list_installed_families()
    if not families:
        raise KgnerError(
            "No Chinese font is installed, so the labels would be empty boxes. Install Noto Sans "
            "CJK (on Debian or Ubuntu: sudo apt install fonts-noto-cjk) and run this again."
        )
    matplotlib.rcParams["font.family"] = ["DejaVu Sans", *families]


def _list_installed_families() -> list[str]:
    from matplotlib.font_manager import fontManager

    names = set(fontManager.get_font_names())
    return [family for family in FAMILIES if family in names]


def _rescan_fonts() -> None:
    """Register the fonts that were installed after matplotlib cached its font list."""
    from matplotlib.font_manager import findSystemFonts, fontManager

    for file in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # Bitmap fonts, which it cannot draw.
            fontManager.addfont(file)
