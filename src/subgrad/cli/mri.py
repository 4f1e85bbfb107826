"""`subgrad mri`: from k-space, or an image to experiment on, to a reconstruction."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from subgrad.cli.terminal import NOT_PROVED, check_outputs, option, tell
from subgrad.files import atomic_path

# What is kept of an image's k-space, unless --fraction or a mask says otherwise.
_TRIAL_FRACTION = 0.2


def mri(
    file: Annotated[Path, typer.Argument(help="k-space in .npy or .npz, or an image to try.")],
    out: Annotated[
        Path | None,
        option("FILE", "The complex image; FILE_reconstruction.npy by default.", "--out", "-o"),
    ] = None,
    picture: Annotated[
        Path | None, option("FILE", "The side-by-side picture; by default a PNG beside --out.")
    ] = None,
    fraction: Annotated[
        float | None, option("F", f"Keep this share of k-space; {_TRIAL_FRACTION} for an image.")
    ] = None,
    mask: Annotated[Path | None, option("FILE", "Where k-space was sampled.")] = None,
    maps: Annotated[
        Path | None, option("FILE", "Coil sensitivities; else they are estimated.")
    ] = None,
    penalty: Annotated[str, typer.Option(metavar="NAME", help="tv or wavelet.")] = "tv",
    weight: Annotated[
        float | None, option("W", "The penalty's weight; else set from the noise.")
    ] = None,
    image: Annotated[
        bool, option(None, "A complex array is an image, not k-space.", "--image")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the random mask.")] = 0,
    tol: Annotated[float, typer.Option(metavar="T", help="The relative gap to prove.")] = 1e-4,
    max_iter: Annotated[int | None, option("N", "Stop after this many steps.", min=1)] = None,
    as_json: Annotated[
        bool, option(None, "Print the result as one JSON object.", "--json")
    ] = False,
) -> None:
    """Reconstruct an MR image from undersampled k-space.

    k-space is complex and centred, with the coil axis first and zeros where it was not sampled.
    An .npz file names its arrays kspace or image, and may add mask and maps. A real array or a
    picture is an image: its k-space is undersampled, to show what can be recovered.

    Exits with 0 on success, 2 on bad input, and 3 if the result fell short of --tol.
    """
    out = out or Path(f"{file.stem}_reconstruction.npy")
    if out.suffix.lower() != ".npy":
        raise ValueError(f"--out must name a .npy file, not {out}. For a picture, use --picture.")
    picture = picture or out.with_suffix(".png")
    if picture.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf", ".svg"):
        raise ValueError(f"--picture must name a .png, .jpg, .pdf or .svg file, not {picture}.")
    check_outputs([out, picture], filter(None, [file, mask, maps]))

    import numpy as np

    from subgrad.cli import scans
    from subgrad.imaging import reconstruct_mri, zero_filled

    arrays = scans.read_scan(file, image)
    arrays |= {
        name: scans.read_array(path, name)
        for name, path in [("mask", mask), ("maps", maps)]
        if path
    }
    if fraction is None and "kspace" not in arrays and "mask" not in arrays:
        fraction = _TRIAL_FRACTION
    kspace, sampled, original = scans.undersample(arrays, fraction, seed)
    options: dict[str, Any] = {
        "penalty": penalty,
        "weight": weight,
        "tol": tol,
        "max_iter": max_iter,
    }
    result = reconstruct_mri(kspace, sampled, arrays.get("maps"), **options)

    seen = abs(result.x)
    if "maps" in arrays:  # As in the other panels, what no coil sees is black.
        seen *= np.linalg.norm(arrays["maps"].reshape(kspace.shape), axis=0)
    images = {"Zero-filled": zero_filled(kspace, sampled), "Reconstruction": seen}
    psnr = {} if original is None else {name: scans.psnr(x, original) for name, x in images.items()}
    if original is not None:
        images = {f"{name}: {psnr[name]:.1f} dB": x for name, x in images.items()} | {
            "Original": original
        }
    with atomic_path(out) as draft, draft.open("wb") as stream:
        np.save(stream, result.x)
    with atomic_path(picture) as draft:
        scans.side_by_side(sampled, images).savefig(draft)

    summary = {
        "status": result.status,
        "objective": result.fun,
        "gap": result.gap,
        "steps": result.nit,
        "penalty": penalty,
        "weight": result.info["weight"],
        "coils": len(kspace),
        "fraction": float(sampled.mean()),
        "psnr": psnr.get("Reconstruction"),
        "zero_filled_psnr": psnr.get("Zero-filled"),
    }
    typer.echo(json.dumps(summary, indent=1) if as_json else _as_text(summary))
    tell(f"Wrote {out} and {picture}.")
    if not result.success:
        tell(result.message)
        raise typer.Exit(NOT_PROVED)


def _as_text(summary: dict[str, Any]) -> str:
    shown = {name.replace("_", " "): value for name, value in summary.items() if value is not None}
    width = max(map(len, shown))
    return "\n".join(
        f"{name:<{width}}  {value:{'.6g' if isinstance(value, float) else ''}}"
        for name, value in shown.items()
    )
