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
  - Tutorials: [tutorials/line.md, tutorials/used-cars.md, tutorials/questions.md]
  - Guides:
      - guides/least-squares.md
      - guides/gradient-descent.md
      - guides/families.md
      - guides/insurance.md
      - guides/classes.md
      - guides/survival.md
      - guides/groups.md
      - guides/multilevel-posteriors.md
      - guides/absorb.md
      - guides/posterior.md
      - guides/sampling.md
      - guides/model-choice.md
      - guides/conjugate.md
      - guides/mixtures.md
      - guides/hidden-markov.md
      - guides/factor-analysis.md
      - guides/segments.md
      - guides/wide.md
      - guides/scale.md
      - guides/gallery.md
      - guides/interop.md
  - Reference:
      - reference/api.md
      - reference/equivalents.md
      - reference/data.md
      - reference/formulas.md
      - reference/fits.md
      - reference/families.md
      - reference/groups.md
      - reference/large.md
      - reference/latent.md
      - reference/priors.md
      - reference/posteriors.md
      - reference/questions.md
      - reference/plots.md
      - reference/files.md
      - reference/interop.md
  - Methods:
      - methods/regression.md
      - methods/groups.md
      - methods/multilevel-posteriors.md
      - methods/latent.md
      - methods/benchmarks.md
      - methods/architecture.md
