"""The notebooks, and copies of them to run."""

import shutil

import nbformat
from support import ROOT

NOTEBOOKS = ROOT / "notebooks"
TOUR = "01_tour.ipynb"


def read(name):
    return nbformat.read(NOTEBOOKS / name, as_version=nbformat.NO_CONVERT)


def cell(notebook, name):
    (found,) = (each for each in notebook.cells if each.id == name)
    return found


def copy_to(folder):
    return shutil.copytree(NOTEBOOKS, folder / "notebooks", ignore=shutil.ignore_patterns(".*", "__pycache__"))
