"""What the figures share. Colours are Okabe and Ito's, and no meaning rests on colour alone."""

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "legend.frameon": False,
}
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#007A5A", "#666666"
WIDTH = 10.0  # inches


def create_figure(height: float, left: float, top: float, bottom: float, width: float = WIDTH) -> Figure:
    """Margins are in inches. They are set by hand because automatic layout triples the drawing time."""
    figure = Figure((width, height))
    figure.subplots_adjust(left / width, bottom / height, 1 - 0.2 / width, 1 - top / height)
    return figure


def measure_text_width(text: str) -> float:
    """In inches, in the current style."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(), False)[0] / 72
