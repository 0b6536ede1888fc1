# conda env create -f environment.yml && conda activate bidaf-ablation && dvc repro
name: bidaf-ablation
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - pip
  # dvc, torch, pyyaml, pandas, matplotlib, spacy, ujson and the rest, at the versions that `make` installs
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
