site_name: credibly
site_description: Statistical models, classical and Bayesian, for people who work in NumPy
theme: readthedocs
use_directory_urls: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Learn: [tutorial.md, used-cars.md, equivalents.md]
  - Models:
      - least-squares.md
      - families.md
      - classes.md
      - survival.md
      - groups.md
      - multilevel-posteriors.md
      - absorb.md
      - segments.md
      - wide.md
      - gradient-descent.md
      - posterior.md
      - sampling.md
      - model-choice.md
      - conjugate.md
  - Latent variables: [mixtures.md, hidden-markov.md, factor-analysis.md]
  - Workflow: [questions.md, data.md, formulas.md, plots.md, files.md, interop.md, scale.md]
  - Reference: [api.md, methods.md, groups-methods.md, multilevel-methods.md, latent-methods.md, benchmarks.md, architecture.md]
