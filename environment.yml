# From the top of the checkout: conda env create -f environment.yml (or mamba, or micromamba)
name: gpviz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  # The libraries and their bounds are listed once, in pyproject.toml.
  - pip:
      - -e .[cluster,notebooks,test]
