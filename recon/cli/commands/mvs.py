import time
from pathlib import Path
from typing import Annotated

import typer

from recon.cli import fusion_options as fusion
from recon.cli.console import print_summary, progress_bars
from recon.cli.options import Device, WeightsFile
from recon.cli.run_summary import summary_rows
from recon.mvs.settings import MvsSettings


def command(
    scene: Annotated[Path, typer.Argument(help="The folder of photographs and cameras.")],
    stages: Annotated[
        int, typer.Option(help="1 to 4. Each doubles the resolution of the search.")
    ] = MvsSettings.stages,
    out: Annotated[
        Path | None, typer.Option(help="Where to write.", show_default="out/<scene name>")
    ] = None,
    max_size: Annotated[
        int, typer.Option(help="Shrink images until their long side is at most this.")
    ] = MvsSettings.max_size,
    sources: Annotated[
        int, typer.Option(help="Views to match each one with.")
    ] = MvsSettings.sources,
    model: Annotated[str, typer.Option(help="The network.")] = MvsSettings.model,
    weights: WeightsFile = None,
    device: Device = MvsSettings.device,
    cloud: Annotated[
        bool, typer.Option(help="Fuse a cloud, or stop at the depth maps.")
    ] = MvsSettings.cloud,
    save_stages: Annotated[
        bool, typer.Option("--save-stages", help="Also write every stage's depth.")
    ] = MvsSettings.save_stages,
    complete: Annotated[
        bool, typer.Option("--complete", help="Fill the holes that filtering leaves.")
    ] = MvsSettings.complete,
    lidar: Annotated[
        Path | None,
        typer.Option(
            help="A cloud in the scene's frame, or a folder of sparse maps. Implies --complete."
        ),
    ] = None,
    lidar_scale: Annotated[
        float, typer.Option(help="A PNG map's value for one unit of the scene.")
    ] = MvsSettings.lidar_scale,
    completion_weights: Annotated[
        str, typer.Option(help="default, kitti (non-commercial) or a file.")
    ] = str(MvsSettings.completion_weights),
    preset: fusion.Preset = "default",
    min_confidence: fusion.MinConfidence = None,
    max_reprojection: fusion.MaxReprojection = None,
    max_depth_error: fusion.MaxDepthError = None,
    min_views: fusion.MinViews = None,
) -> None:
    """Turn photographs into depth maps and a point cloud."""
    began = time.perf_counter()
    settings = MvsSettings(
        stages=stages,
        max_size=max_size,
        sources=sources,
        model=model,
        weights=weights,
        device=device,
        cloud=cloud,
        save_stages=save_stages,
        complete=complete,
        lidar=lidar,
        lidar_scale=lidar_scale,
        completion_weights=completion_weights,
        fusion=fusion.fusion_settings(
            preset, min_confidence, max_reprojection, max_depth_error, min_views
        ),
    )
    from recon.mvs.job import reconstruct

    with progress_bars() as progress:
        result = reconstruct(scene, out, settings, progress)
    print_summary(summary_rows(result, time.perf_counter() - began))
