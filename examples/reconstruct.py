"""Make the example scene, reconstruct it, and fuse it again more strictly."""

import recon

recon.write_example("out/example-scene")  # An MVSNet folder: images/ and cams/.

result = recon.reconstruct("out/example-scene", "out/example", recon.MvsSettings(stages=3))
cloud = recon.read_cloud(result.cloud)  # points, colours and normals, each (N, 3)
print(f"{len(cloud):,} points in {result.cloud}")

strict = recon.fuse(result.folder, recon.FusionSettings(min_confidence=0.9, min_views=5))
print(f"{strict.record.fusion.points:,} points that five other views confirm")
