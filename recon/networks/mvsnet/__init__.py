"""MVSNet (Yao et al. 2018), CasMVSNet (Gu et al. 2020) and the variants between them."""
