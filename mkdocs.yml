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
      - how-to/annotating.md
      - how-to/batches.md
      - how-to/checking.md
      - how-to/counterfactuals.md
      - how-to/deploying.md
      - how-to/editing.md
      - how-to/extending.md
      - how-to/feedback.md
      - how-to/for-annotation-leads.md
      - how-to/for-data-ops.md
      - how-to/for-release-managers.md
      - how-to/for-researchers.md
      - how-to/guidelines.md
      - how-to/hands.md
      - how-to/hub.md
      - how-to/inputs.md
      - how-to/integrity.md
      - how-to/labels.md
      - how-to/merging.md
      - how-to/operating.md
      - how-to/privacy.md
      - how-to/releasing.md
      - how-to/buyer-report.md
      - how-to/reports.md
      - how-to/review.md
      - how-to/rights.md
      - how-to/scoring.md
      - how-to/search.md
      - how-to/simulation.md
      - how-to/transfer.md
  - Concepts:
      - concepts/architecture.md
      - concepts/concepts.md
      - concepts/episodes.md
      - concepts/geometry.md
      - concepts/splits.md
      - concepts/sync.md
  - Reference:
      - reference/commands.md
      - reference/exports.md
      - reference/gates.md
      - reference/program-keys.md
      - reference/programs.md
      - reference/scale.md
      - reference/sources.md
      - reference/speed.md
