from pathlib import Path

import numpy as np
import pytest
import pywt.data
from numpy.testing import assert_allclose
from PIL import Image

from subgrad.imaging import reconstruct_mri, variable_density_mask
from subgrad.operators import Coils, Fourier

IMAGE = pywt.data.camera().reshape(32, 16, 32, 16).mean(axis=(1, 3)).round()
MASK = variable_density_mask(IMAGE.shape, 0.4)
MAPS = np.stack(
    [np.cos(np.indices(IMAGE.shape)[0] / 30), 1j * np.sin(np.indices(IMAGE.shape)[0] / 30)]
)


def test_kspace_gives_what_the_library_gives(subgrad):
    kspace = Fourier(MASK) @ IMAGE
    np.save("scan.npy", kspace)
    outcome = subgrad("mri scan.npy")
    assert outcome.code == 0
    assert "optimal" in outcome.out
    assert_allclose(np.load("scan_reconstruction.npy"), reconstruct_mri(kspace).x)
    assert Image.open("scan_reconstruction.png").width == 900


def test_mask_and_maps_come_from_the_archive_or_their_own_files(subgrad):
    kspace = Fourier(np.ones(IMAGE.shape)) @ Coils(MAPS) @ IMAGE
    np.savez("all.npz", kspace=kspace, Mask=MASK, maps=MAPS, header={"echo": 5})
    for name, array in {"k": kspace, "s": MAPS}.items():
        np.save(name, array)
    Image.fromarray(MASK).save("m.png")
    expected = reconstruct_mri(kspace, MASK, MAPS, weight=2).x
    for files in ("all.npz", "k.npy --mask m.png --maps s.npy"):
        assert subgrad(f"mri {files} --weight 2 -o x.npy --json").json()["coils"] == 2
        assert_allclose(np.load("x.npy"), expected)


def test_an_image_is_undersampled_however_it_is_saved(subgrad):
    np.save("real.npy", IMAGE[..., None].astype(">i2"))
    np.save("complex.npy", IMAGE + 0j)
    np.savez("full.npz", Fourier(np.ones(IMAGE.shape)) @ IMAGE)
    Image.fromarray(IMAGE.astype(np.uint8)).convert("RGBA").save("colour.PNG")
    Image.fromarray(200 * IMAGE.astype(np.uint16)).save("deep.png")
    files = ["real.npy", "complex.npy --image", "full.npz", "colour.PNG", "deep.png"]
    first, *others = (subgrad(f"mri {file} --fraction 0.25 --json").json() for file in files)
    assert first["fraction"] == 0.25
    assert first["psnr"] > first["zero_filled_psnr"] + 1
    assert [other["psnr"] for other in others] == pytest.approx([first["psnr"]] * 4, abs=0.01)


def test_an_unfinished_run_says_so(subgrad):
    np.save("image.npy", IMAGE)
    outcome = subgrad("mri image.npy --max-iter 2")
    assert (outcome.code, Path("image_reconstruction.npy").exists()) == (3, True)
    assert "max_iter" in outcome.out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("missing.npy", "No such file"),
        ("cut.npy", "Cannot read"),
        ("objects.npy", "Cannot read"),
        ("words.npy", "numbers"),
        ("two.npz", "it has a, b"),
        ("colours.npy", "grey"),
        ("scan.npy --out scan.npy", "named twice"),
        ("scan.npy --out x.png", "--picture"),
        ("scan.npy --fraction 0.1", "full scan"),
        ("scan.npy --weight -1", "weight"),
        ("scan.npy --penalty l1", "penalty"),
    ],
)
def test_mistakes_are_named_and_write_nothing(subgrad, line, message):
    np.save("scan.npy", Fourier(MASK) @ IMAGE)
    Path("cut.npy").write_bytes(Path("scan.npy").read_bytes()[:500])
    np.save("objects.npy", np.array([{}]))
    np.save("words.npy", np.full((8, 8), "a"))
    np.savez("two.npz", a=IMAGE, b=IMAGE)
    np.save("colours.npy", np.ones((8, 8, 3)))
    before = set(Path().iterdir())
    outcome = subgrad(f"mri {line}")
    assert outcome.code == 2
    assert message in outcome.err
    assert set(Path().iterdir()) == before
