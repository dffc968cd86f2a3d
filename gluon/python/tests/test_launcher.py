"""`python -m mxrs`, `install()` and the front end's files."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from mxrs import front_end

ON_MXRS = "import mxnet; print(mxnet.runtime.Features().is_enabled('MXRS'))"


def python(*arguments, **variables):
    plain = {name: value for name, value in os.environ.items() if name != "MXRS_PYTHON"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env={**plain, **variables}, capture_output=True, text=True, check=False)


def test_a_script_runs_as_under_python():
    Path("job").mkdir()
    Path("job/helper.py").write_text("")
    Path("job/main.py").write_text("import helper, sys; print(__name__, __file__, sys.argv, sys.path[0]); sys.exit(3)")
    ours, theirs = python("-m", "mxrs", "job/main.py", "-c", "é"), python("job/main.py", "-c", "é")
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
    assert ours.returncode == 3


def test_a_module_and_code_run_on_mxrs():
    Path("module.py").write_text(ON_MXRS + "; import sys; print(sys.argv[1:])")
    assert python("-m", "mxrs", "-m", "module", "x").stdout == "True\n['x']\n"
    assert python("-m", "mxrs", "-c", ON_MXRS).stdout == "True\n"


@pytest.mark.parametrize("arguments, words", [([], "usage"), (["-c"], "usage"), (["absent.py"], "absent.py")])
def test_wrong_arguments_are_explained(arguments, words):
    done = python("-m", "mxrs", *arguments)
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr


def test_a_child_process_inherits_it_even_in_isolation():
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-I', '-c', {ON_MXRS!r}])"
    assert python("-m", "mxrs", "-c", parent).stdout == "True\n"


def test_importing_it_changes_nothing():
    state = "list(sys.meta_path), dict(os.environ)"
    code = f"import os, sys; before = {state}; import mxrs; assert before == ({state})"
    assert python("-c", code).returncode == 0


def test_it_refuses_to_follow_another_mxnet():
    Path("mxnet.py").write_text("")
    assert "already been imported" in python("-c", "import mxnet, mxrs; mxrs.install()").stderr


def test_an_installed_front_end_is_used_without_its_library():
    site = str(front_end.folder().parent)
    done = python("-m", "mxrs", "-c", ON_MXRS, PYTHONPATH=site, MXRS_HOME="empty", MXNET_LIBRARY_PATH=sys.executable)
    assert done.stdout == "True\n" and not Path("empty").exists()


def test_a_wheel_with_another_hash_is_refused_and_nothing_is_kept():
    Path(f"mxnet-1.9.1-py3-none-{front_end.PLATFORM}.whl").write_bytes(b"other")
    done = python("-m", "mxrs", "-c", "import mxnet", MXRS_HOME="home", PIP_NO_INDEX="1", PIP_FIND_LINKS=".")
    assert done.returncode == 1 and "pip could not get them" in done.stderr
    assert list(Path("home").iterdir()) == []
