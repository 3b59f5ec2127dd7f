# Zensical reads this file.
site_name: optikit
site_description: Improve a language model's prompt without gradients, and know whether the gain is real
# Each page is a file, so the site also opens from a folder. Only its search needs a server.
use_directory_urls: false

theme:
  font: false  # The theme would fetch its fonts from another site.
  icon:
    logo: material/tune-variant
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - toc.follow
extra_css:
  - manual.css

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [scripts/griffe_hooks.py]
            show_root_heading: true
            show_root_full_path: false
            heading_level: 3
            show_source: false
            separate_signature: true
            inherited_members: true
            members_order: source
            filters: ["!^_"]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false

markdown_extensions:
  - scripts.site_cells:MarkLengths
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # GitHub's rule, so that a link to a heading works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Start here: index.md
  - Concepts: concepts.md
  - Tutorials:
      - Compare methods: tutorials/compare.md
      - Improve a system prompt: tutorials/system-prompt.md
      - Optimize a program: tutorials/program.md
      - Improve an agent: tutorials/agent.md
      - Minimize a function: tutorials/minimize.md
      - Write a strategy: tutorials/strategy.md
  - Improving your prompts:
      - prompts.md
      - programs.md
      - agents.md
      - using-results.md
      - decisions.md
  - Data, models and metrics:
      - tasks.md
      - models.md
      - metrics.md
  - Comparing methods:
      - studies.md
      - budget.md
      - statistics.md
      - methods.md
      - results.md
  - Minimizing functions:
      - functions.md
  - Adding a strategy:
      - strategies.md
      - architecture.md
  - Reference:
      - commands.md
      - reference/commands.md
      - reference/api.md
      - reference/methods.md
      - formats.md
