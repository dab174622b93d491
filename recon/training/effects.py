"""What real cameras do to a picture. Randomness is torch's, which the loop seeds at each step."""

import torch
import torch.nn.functional as F

from recon.kernels.maps import double


def uniform(low: float, high: float, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
    """Random numbers on the device of `like`."""
    return low + (high - low) * torch.rand(shape, device=like.device)


def smooth_noise(like: torch.Tensor, channels: int, cells: tuple[int, int]) -> torch.Tensor:
    """(N, channels, H, W) for (N, C, H, W): normal noise on a coarse grid, interpolated."""
    coarse = torch.randn(len(like), channels, *cells, device=like.device)
    return F.interpolate(coarse, like.shape[2:], mode="bilinear")


def photograph(images: torch.Tensor) -> torch.Tensor:
    """Blur, exposure, noise and 8 bits for (B, V, 3, H, W) in 0 to 1; views differ a little."""
    batch, views = images.shape[:2]

    def shared(low: float, high: float, channels: int = 1) -> torch.Tensor:
        return uniform(low, high, (batch, 1, channels, 1, 1), images)

    def each(spread: float, channels: int = 1) -> torch.Tensor:
        return uniform(-spread, spread, (batch, views, channels, 1, 1), images)

    def field() -> torch.Tensor:
        return smooth_noise(images.flatten(0, 1), 1, (4, 5)).unflatten(0, (batch, views))

    soft = _blur(images)
    shaken = shared(-6, 1).relu() * each(3)
    defocus = (shared(-3.5, 1) + 0.3 * field() + shaken).clamp(0, 1)
    images = images.lerp(soft, shared(-1, 0.7) + each(0.2)).lerp(_blur(_blur(soft)), defocus)
    images = images.mean(2, keepdim=True).lerp(images, shared(0, 1.4))
    mismatch = shared(0, 1).square()
    gain = shared(-0.6, 0.55) + shared(-0.12, 0.12, 3)
    gain = gain + mismatch * (each(0.3) + each(0.05, 3) + 0.08 * field())
    gamma = (shared(-0.4, 0.4) + mismatch * each(0.1)).exp()
    images = (images * gain.exp()).clamp(1e-4, 1) ** gamma
    noise = torch.randn_like(images[:, :, :1]) + shared(0, 1) * torch.randn_like(images)
    noise = noise.lerp(2.6 * _blur(noise), shared(0, 1))
    return ((images + noise * shared(-7, -4.2).exp()).clamp(0, 1) * 255).round() / 255


def compress(images: torch.Tensor) -> torch.Tensor:
    """What JPEG does to (B, V, 3, H, W), sides multiples of 8, at qualities from 99 down to 65."""
    shape, (height, width) = (len(images), 1, 1, 1, 1), images.shape[3:]
    red, green, blue = images.split(1, 2)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    chroma = images - luma
    halved = double(F.avg_pool2d(chroma.flatten(0, 1), 2)).view(chroma.shape)
    chroma = torch.where(uniform(0, 1, shape, images) < 0.7, halved, chroma)
    n = torch.arange(8, device=images.device)
    cosines = (torch.pi / 8 * n[:, None] * (n + 0.5)).cos()
    cosines = cosines / cosines.norm(dim=1, keepdim=True)
    basis = (cosines[:, None, :, None] * cosines[None, :, None]).reshape(64, 64)
    # The standard table of steps is close to this line.
    steps = (10 + 7 * (n[:, None] + n)).flatten() / 255 * uniform(-4, -0.35, shape, images).exp()
    blocks = luma.reshape(*images.shape[:2], height // 8, 8, width // 8, 8).transpose(3, 4)
    with torch.autocast(images.device.type, enabled=False):
        kept = ((blocks.flatten(4) @ basis.T) / steps).round() * steps @ basis
    luma = kept.unflatten(4, (8, 8)).transpose(3, 4).reshape(luma.shape)
    return ((luma + chroma).clamp(0, 1) * 255).round() / 255


def _blur(images: torch.Tensor) -> torch.Tensor:
    """(B, V, C, H, W) under a 3×3 binomial filter."""
    x = F.pad(images.flatten(0, 1), (1, 1, 1, 1), "replicate")
    x = x[..., :-2] + 2 * x[..., 1:-1] + x[..., 2:]
    x = x[..., :-2, :] + 2 * x[..., 1:-1, :] + x[..., 2:, :]
    return (x / 16).unflatten(0, images.shape[:2])
