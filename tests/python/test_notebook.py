"""`tilewright notebook`, up to the start of Jupyter."""

import json
import os


def test_scripts_become_notebooks_and_edits_are_kept(tilewright, tmp_path):
    done = tilewright("notebook", "--write-only", cwd=tmp_path)
    folder = tmp_path / "tilewright-notebooks" / "networks"
    assert "networks/detr.ipynb\n" in done.stdout
    cells = json.loads((folder / "detr.ipynb").read_text())["cells"]
    assert [cell["cell_type"] for cell in cells[:2]] == ["markdown", "code"]
    assert (folder / "common.py").exists()

    (folder / "detr.ipynb").write_text("mine")
    tilewright("notebook", "--write-only", cwd=tmp_path)
    assert (folder / "detr.ipynb").read_text() == "mine"


def test_jupyter_is_started_on_the_folder(tilewright, tmp_path):
    (tmp_path / "notebook.py").write_text("import sys; print('started on', sys.argv[1:])")
    folder = tmp_path / "my notebooks"
    done = tilewright("notebook", folder, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert f"started on {[str(folder)]}" in done.stdout


def test_a_missing_interpreter_is_named(tilewright, tmp_path):
    environment = {**os.environ, "TILEWRIGHT_PYTHON": str(tmp_path / "python")}
    assert "cannot start" in tilewright("notebook", status=2, env=environment).stderr
