"""What `subgrad mri` reads, and the picture that it draws."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from subgrad.arrays import EPS, Array
from subgrad.cli.terminal import tell
from subgrad.imaging import variable_density_mask, zero_filled
from subgrad.imaging.acquisition import Acquisition
from subgrad.operators import Coils, Fourier
from subgrad.vectors import numbers

_NAMES = ("kspace", "image", "mask", "maps")
_UNREADABLE = (
    ValueError,
    EOFError,
    OSError,
    zipfile.BadZipFile,
    zlib.error,
    Image.DecompressionBombError,
)
# The scalp's brightest pixels would leave the rest of a picture dark.
_WHITE_QUANTILE = 0.998
# A mask that is saved as a picture has this in place of 1.
_WHITE = 255
# An axis this short holds colours, not slices.
_MOST_CHANNELS = 4
# A full scan may lack its corners, which an elliptical shutter leaves out.
_FULLY_SAMPLED = 0.75
_PANEL_INCHES, _DOTS_PER_INCH = 3.0, 100


def read_scan(path: Path, as_image: bool) -> dict[str, Array]:
    """A file's "kspace" or "image", and its "mask" and "maps" if it has them."""
    with _open(path) as arrays:
        names = {name.lower(): name for name in arrays if name.lower() in _NAMES}
        others = [name for name in arrays if name not in names.values()]
        named = {name: arrays[stored] for name, stored in names.items()}
        if "kspace" in named or "image" in named:
            if others:
                tell(f"Not using {', '.join(others)}: only {', '.join(_NAMES)} are read.")
            return named
        if len(others) == 1:
            array = arrays[others[0]]
            return named | {"kspace" if np.iscomplexobj(array) and not as_image else "image": array}
    raise _lacking(path, "kspace or image", arrays)


def read_array(path: Path, name: str) -> Array:
    """The array called `name` in a file, or its only one."""
    with _open(path) as arrays:
        if name in arrays or len(arrays) == 1:
            return arrays[name if name in arrays else next(iter(arrays))]
    raise _lacking(path, name, arrays)


@contextmanager
def _open(path: Path) -> Iterator[Mapping[str, Array]]:
    """The arrays of a NumPy file by name, read when they are used, or a picture's grey levels."""
    with path.open("rb") as file:
        try:
            if path.suffix.lower() in (".npy", ".npz"):
                loaded = np.load(file, allow_pickle=False)
                yield {"": loaded} if isinstance(loaded, np.ndarray) else loaded
            else:
                yield {"image": np.asarray(ImageOps.exif_transpose(Image.open(file)).convert("F"))}
        except _UNREADABLE:
            raise ValueError(
                f"Cannot read {path}. It should be a whole .npy or .npz file of plain numbers, "
                "or a picture such as a PNG."
            ) from None


def _lacking(path: Path, name: str, found: Iterable[str]) -> ValueError:
    return ValueError(
        f"{path} should hold an array named {name}; it has {', '.join(found) or 'none'}."
    )


def undersample(
    arrays: Mapping[str, Array], fraction: float | None, seed: int
) -> tuple[Array, Array, Array | None]:
    """k-space with a coil axis, its mask, and the modulus of the original if that is known."""
    mask, maps, original = arrays.get("mask"), arrays.get("maps"), None
    for name, array in arrays.items():
        if array.dtype.kind not in "biufc":
            raise ValueError(f"The {name} must be numbers, not {array.dtype}.")
    if mask is not None and mask.max(initial=0) == _WHITE:
        mask = mask / _WHITE
    if "kspace" in arrays:
        kspace = arrays["kspace"]
    else:
        image = numbers(arrays["image"], "The image").squeeze()
        if image.ndim not in (2, 3) or min(image.shape) <= _MOST_CHANNELS:
            raise ValueError(
                f"The image should be a grey slice or volume, not of shape {image.shape}."
            )
        whole = Fourier(np.ones(image.shape))
        kspace = (whole @ image)[None] if maps is None else whole @ Coils(maps) @ image
        original = zero_filled(kspace)
        mask = whole.mask if mask is None and fraction is None else mask
    kspace, fourier, _ = Acquisition.of(kspace, mask, None)
    if kspace.ndim < 3:
        raise ValueError(f"k-space should have two axes or more, not shape {kspace.shape[1:]}.")
    if fraction is None:
        return kspace, fourier.mask, original
    if original is None or "mask" in arrays:
        if fourier.mask.mean() < _FULLY_SAMPLED:
            raise ValueError(
                f"--fraction needs a full scan; this one has {fourier.mask.mean():.0%} of k-space."
            )
        original = zero_filled(kspace)
    return kspace, variable_density_mask(fourier.input_shape, fraction, seed=seed), original


def psnr(image: Array, original: Array) -> float:
    """The peak signal-to-noise ratio in decibels; rounding error caps it."""
    error = np.sqrt(np.mean((image - original) ** 2)) / (original.max() or 1.0)
    return float(-20 * np.log10(max(error, EPS)))


def side_by_side(mask: Array, images: Mapping[str, Array]) -> Figure:
    """The mask, then each titled image on one grey scale. Of a volume, the middle slice."""
    middle = tuple(length // 2 for length in mask.shape[:-2])
    white = np.quantile(list(images.values())[-1], _WHITE_QUANTILE) or 1.0
    panels = {f"Sampled: {mask.mean():.1%}": mask * white, **images}
    height = _PANEL_INCHES * np.clip(mask.shape[-2] / mask.shape[-1], 0.3, 2) + 0.3
    figure = Figure((_PANEL_INCHES * len(panels), height), _DOTS_PER_INCH, layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(image[middle], cmap="gray", vmin=0, vmax=white)
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    return figure
