site_name: cplx-kernels
site_description: Fast complex-valued layers for PyTorch
use_directory_urls: false # so that the built pages also work without a server

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

hooks: [scripts/manual.py]

# These paths start at the project's root: see scripts/manual.py.
nav:
  - User's guide:
      - Overview: README.md
      - docs/install.md
      - docs/tutorial.md
      - examples/README.md
      - docs/compile.md
      - docs/accelerate.md
      - docs/migrating.md
      - docs/shipping.md
      - docs/convolution.md
      - docs/layers.md
      - docs/sequences.md
      - docs/activations.md
      - docs/api.md
      - docs/pytorch.md
      - docs/mlp.md
      - Reference:
          - docs/reference/functions.md
          - docs/reference/nn.md
          - docs/reference/training.md
          - docs/reference/mlp.md
      - CHANGELOG.md
  - Background:
      - docs/benchmarks.md
      - docs/architecture.md
      - docs/gpu.md
      - CONTRIBUTING.md
      - docs/study.md
      - docs/canonical.md

validation:
  links:
    anchors: warn
    unrecognized_links: warn
  nav:
    omitted_files: warn
not_in_nav: |
  /docs/results/
  /docs/study/

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., python]
          options:
            extensions: [scripts/manual.py:AsHelpShows]
            docstring_section_style: list
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
