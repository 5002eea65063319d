format: jb-book
root: book/index
parts:
  - caption: Before you start
    chapters:
      - file: book/primer
  - caption: The two papers
    numbered: 1
    chapters:
      - file: notebooks/01_data
      - file: notebooks/02_regimes
      - file: notebooks/03_models
      - file: notebooks/04_selection
      - file: notebooks/05_stability
      - file: notebooks/06_distillation
      - file: notebooks/07_leaf_selection
  - caption: Beyond the papers
    numbered: 1
    chapters:
      - file: notebooks/08_findings
      - file: notebooks/09_steadier_policies
      - file: notebooks/10_your_campaign
      - file: notebooks/11_meta_learners
      - file: notebooks/12_sensitivity
  - caption: The reproduction
    chapters:
      - file: book/scorecard
      - file: book/choices
  - caption: Reference
    chapters:
      - file: book/manual
      - file: book/campaigns
      - file: book/instructors
      - file: book/glossary
      - file: book/api
      - file: book/measurements
      - file: book/extending
      - file: book/bibliography
