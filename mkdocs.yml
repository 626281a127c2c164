site_name: egodata
use_directory_urls: false  # so that site/index.html works without a server
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false  # the site loads nothing from the network
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: black}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: black}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/curating.md
      - tutorials/footage.md
      - tutorials/team.md
  - How-to guides:
      - how-to/install.md
      - how-to/python.md
      - In the web app:
          - how-to/web-app.md
          - how-to/intake.md
          - how-to/episode.md
          - how-to/review.md
          - how-to/app-releases.md
      - Get data in:
          - how-to/inputs.md
          - how-to/hub.md
          - how-to/clocks.md
          - how-to/simulation.md
          - how-to/counterfactuals.md
      - Clean it up:
          - how-to/checking.md
          - how-to/merging.md
          - how-to/editing.md
          - how-to/scoring.md
          - how-to/search.md
      - Add to it:
          - how-to/labels.md
          - how-to/annotating.md
          - how-to/guidelines.md
          - how-to/hands.md
          - how-to/segmentation.md
          - how-to/transfer.md
      - Protect people:
          - how-to/rights.md
          - how-to/privacy.md
      - Release and train:
          - how-to/releasing.md
          - how-to/buyer-report.md
          - how-to/training.md
          - how-to/batches.md
          - how-to/tracing.md
          - how-to/feedback.md
      - Run it:
          - how-to/reports.md
          - how-to/queries.md
          - how-to/operating.md
          - how-to/deploying.md
          - how-to/integrity.md
          - how-to/extending.md
  - Concepts:
      - concepts/concepts.md
      - concepts/decisions.md
      - concepts/episodes.md
      - concepts/splits.md
      - concepts/sync.md
      - concepts/scores.md
      - concepts/merge-evidence.md
      - concepts/redaction.md
      - concepts/hand-estimator.md
      - concepts/architecture.md
  - Reference:
      - reference/glossary.md
      - Commands and settings:
          - reference/commands.md
          - reference/python.md
          - reference/selecting.md
          - reference/settings.md
          - reference/programs.md
          - reference/program-keys.md
          - reference/models.md
      - What goes in:
          - reference/sources.md
          - reference/manifest.md
          - reference/geometry.md
          - reference/label-formats.md
      - What is checked:
          - reference/gates.md
          - reference/check-codes.md
      - What comes out:
          - reference/release-folder.md
          - reference/exports.md
          - reference/hand-data.md
          - reference/personal-data.md
          - reference/lake.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/curation.md
      - benchmarks/faults.md
      - benchmarks/estimates.md
      - benchmarks/speed.md
      - benchmarks/scale.md
