"""The matplotlib backend: Agg, with a show() that saves."""

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from .figures import show

__all__ = ["FigureCanvas", "show"]


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        """Figure.show() need not warn that there is no screen: the figure is saved when the cell ends."""


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
