"""Networks fitted to the pipeline: photographs and cameras in, depth maps out."""
