import numpy as np
import pytest
from PIL import ExifTags, Image

from recaffe.predictor import InputError
from recaffe.predictor.tools.pictures import PictureFormat, read_picture


@pytest.fixture
def read(tmp_path):
    def save_and_read(picture, suffix="png", saving=None, **wanted):
        picture.save(path := tmp_path / f"picture.{suffix}", **saving or {})
        return read_picture(path, PictureFormat(**wanted))

    return save_and_read


def palette_picture():
    picture = Image.new("P", (3, 2), 1)
    picture.putpalette([0, 0, 0, 10, 20, 30])
    return picture


@pytest.mark.parametrize(
    ("picture", "suffix", "saving", "colour"),
    [
        (Image.new("RGB", (3, 2), (10, 20, 30)), "png", {}, [10, 20, 30]),
        (Image.new("L", (3, 2), 77), "png", {}, [77] * 3),
        (Image.new("1", (3, 2), 1), "png", {}, [255] * 3),
        (palette_picture(), "gif", {}, [10, 20, 30]),
        (palette_picture(), "png", {"transparency": 1}, [255] * 3),
        (Image.new("RGBA", (3, 2), (0, 0, 255, 51)), "png", {}, [204, 204, 255]),
        (Image.new("LA", (3, 2), (0, 0)), "png", {}, [255] * 3),
        (Image.new("CMYK", (3, 2), (255, 0, 0, 0)), "tiff", {}, [0, 255, 255]),
        (Image.new("I;16", (3, 2), 100 * 257), "png", {}, [100] * 3),
        (Image.new("I", (3, 2), 100 * 257), "pgm", {}, [100] * 3),
        (Image.new("I;16", (3, 2), 500), "png", {"transparency": 500}, [255] * 3),
        (Image.new("I;16", (3, 2), 100 * 257), "tiff", {"tiffinfo": {262: 0}}, [155] * 3),  # zero is white
        (Image.new("L", (3, 2), 77), "mpo", {"save_all": True, "append_images": [Image.new("L", (3, 2))]}, [77] * 3),
    ],
)
def test_every_kind_of_picture_gives_what_a_viewer_shows(picture, suffix, saving, colour, read):
    batch = read(picture, suffix, saving)
    assert (batch.dtype, batch.shape) == (np.float32, (1, 3, 2, 3))
    assert batch[0, :, 1, 2].tolist() == colour


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tiff"])
def test_no_frame_or_page_is_dropped_in_silence(suffix, read):
    with pytest.raises(InputError, match="2 frames or pages"):
        read(Image.new("L", (3, 2), 200), suffix, {"save_all": True, "append_images": [Image.new("L", (3, 2))]})


def test_postscript_is_not_run(read):
    with pytest.raises(InputError, match="PostScript program"):
        read(Image.new("L", (3, 2)), "eps")


def test_a_photograph_is_turned_upright(read):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # shown a quarter turn clockwise
    batch = read(Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])), saving={"exif": exif}, grey=True)
    assert batch[0, 0].tolist() == [[4, 1], [5, 2], [6, 3]]


def test_mean_and_scale_follow_the_models_channel_order(read):
    picture = Image.new("RGB", (1, 1), (10, 20, 30))
    batch = read(picture, bgr=True, nhwc=True, mean=(2, 4, 6), scale=(0.5,))
    assert batch.tolist() == [[[[14, 8, 2]]]]


def test_resizing_stretches_unless_asked_to_crop(read):
    white_centre = Image.fromarray(np.pad(np.full((8, 12), 255, np.uint8), [(0, 0), (10, 10)]))
    stretched = read(white_centre, size=(4, 6))
    assert stretched.shape == (1, 3, 6, 4)
    assert stretched[..., 0].max() < 20  # the black edge is still there
    assert read(white_centre, size=(4, 4), crop=True).min() == 255


def test_a_truncated_picture_is_refused(tmp_path):
    path = tmp_path / "cut.jpg"
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"cut\.jpg.*truncated"):
        read_picture(path, PictureFormat())
