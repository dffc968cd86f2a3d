"""Records, iterators and the loader."""

import multiprocessing
from pathlib import Path

import mxnet as mx
import numpy
import pytest
from mxnet import gluon
from numpy.testing import assert_allclose, assert_array_equal

PHOTOS = numpy.random.RandomState(0).randint(256, size=(5, 6, 8, 3)).astype("uint8")


@pytest.fixture
def records():
    writer = mx.recordio.MXIndexedRecordIO("photos.idx", "photos.rec", "w")
    for index, photo in enumerate(PHOTOS):
        writer.write_idx(index, mx.recordio.pack((0, [index], index, 0), b"P6 8 6 255 " + photo.tobytes()))
    writer.close()
    return "photos.rec"


def labels(batches):
    return [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches]


def test_a_last_batch_is_filled_from_the_next_epoch(records):
    batches = mx.io.ImageRecordIter(path_imgrec=records, data_shape=(3, 6, 8), batch_size=3)
    assert labels(batches) == [([0, 1, 2], 0), ([3, 4, 0], 1)]
    batches.reset()
    assert labels(batches) == [([1, 2, 3], 0), ([4, 0, 1], 2)]


def test_photos_are_cropped_mirrored_and_normalised(records):
    settings = {"mean_r": 1, "mean_g": 2, "mean_b": 3, "std_g": 2, "scale": 0.5, "mirror": True}
    batch = next(mx.io.ImageRecordIter(path_imgrec=records, data_shape=(3, 4, 4), batch_size=5, **settings))
    expected = (PHOTOS[:, 1:5, 5:1:-1] - numpy.array([1, 2, 3])) / [2, 4, 2]
    assert_allclose(batch.data[0].asnumpy().transpose(0, 2, 3, 1), expected)


def augmented(records, shape, **settings):
    batches = mx.io.ImageRecordIter(path_imgrec=records, data_shape=(3, *shape), batch_size=5, **settings)
    return next(batches).data[0].asnumpy().transpose(0, 2, 3, 1)


@pytest.mark.parametrize("settings", [{"rotate": 180}, {"rotate_list": "180,-180"}])
def test_photos_are_turned(records, settings):
    expected = numpy.full_like(PHOTOS, 9)
    expected[:, 1:, 1:] = PHOTOS[:, :0:-1, :0:-1]
    assert_array_equal(augmented(records, (6, 8), fill_value=9, **settings), expected)


def test_photos_are_scaled(records):
    doubled = augmented(records, (12, 16), min_random_scale=2, max_random_scale=2)
    assert_array_equal(doubled[:, ::2, ::2], PHOTOS)
    assert_allclose(doubled[:, ::2, 1:-1:2], PHOTOS[:, :, 1:] / 2 + PHOTOS[:, :, :-1] / 2, atol=0.5)


def test_a_change_of_saturation_keeps_the_lightness(records):
    changed, photos = augmented(records, (6, 8), random_s=100), PHOTOS.astype("float32")
    assert_allclose(changed.max(3) + changed.min(3), photos.max(3) + photos.min(3), atol=2)
    assert abs(changed - photos).max() > 10


def test_a_setting_that_is_missing_is_refused(records):
    with pytest.raises(mx.MXNetError, match="path_imglist"):
        augmented(records, (6, 8), path_imglist="photos.lst")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_csv_file_reads_as_it_was_saved(encoding):
    Path("rows.csv").write_bytes('1, 2\r\n3,"4.5"\r\n\r\n'.encode(encoding))
    batch = next(mx.io.CSVIter(data_csv="rows.csv", data_shape=2, batch_size=2))
    assert batch.data[0].asnumpy().tolist() == [[1, 2], [3, 4.5]]


def test_mnist_is_scaled_by_256():
    Path("images").write_bytes(numpy.array([2051, 5, 6, 8], ">i4").tobytes() + PHOTOS[..., 0].tobytes())
    Path("labels").write_bytes(numpy.array([2049, 5], ">i4").tobytes() + bytes(range(5)))
    batches = list(mx.io.MNISTIter(image="images", label="labels", batch_size=2, shuffle=False))
    assert labels(batches) == [([0, 1], 0), ([2, 3], 0)]
    assert_array_equal(batches[1].data[0].asnumpy()[:, 0], PHOTOS[2:4, ..., 0] / 256)


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_workers_decode_and_pass_their_batches_back(records, start, monkeypatch):
    monkeypatch.setattr(multiprocessing, "Pool", multiprocessing.get_context(start).Pool)
    photos = gluon.data.vision.ImageRecordDataset(records).transform_first(gluon.data.vision.transforms.ToTensor())
    batches = [images.asnumpy() for images, _ in gluon.data.DataLoader(photos, 2, num_workers=2)]
    assert_allclose(numpy.concatenate(batches), PHOTOS.transpose(0, 3, 1, 2) / 255, rtol=1e-6)
