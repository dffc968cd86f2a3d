import mxrs
import numpy
import pytest

mxrs.install()


@pytest.fixture(autouse=True)
def seeded_and_in_a_folder_of_its_own(tmp_path, monkeypatch):
    import mxnet

    monkeypatch.chdir(tmp_path)
    mxnet.random.seed(0)
    numpy.random.seed(0)
    yield
    mxnet.npx.reset_np()
