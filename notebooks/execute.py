"""Run every notebook here and store its outputs: python notebooks/execute.py"""

from pathlib import Path

import nbclient
import nbformat


def executed(path):
    """The notebook with fresh outputs, less the empty one that the progress of a long check leaves."""
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=str(path.parent), record_timing=False, timeout=300)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("data") != {"text/plain": ""}]
    return notebook


if __name__ == "__main__":
    for path in sorted(Path(__file__).parent.glob("*.ipynb")):
        nbformat.write(executed(path), path)
