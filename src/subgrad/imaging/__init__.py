"""Denoising and MRI reconstruction, each with a proof of how close it is to the optimum."""

from subgrad.imaging.denoising import denoise_tv
from subgrad.imaging.mri import default_weight, estimate_maps, reconstruct_mri, zero_filled
from subgrad.imaging.sampling import variable_density_mask

__all__ = [
    "default_weight",
    "denoise_tv",
    "estimate_maps",
    "reconstruct_mri",
    "variable_density_mask",
    "zero_filled",
]
