# `steadylift book` runs the notebooks with papermill, and gives Jupyter Book the results.
title: Steadylift
author: the Steadylift authors
copyright: "2027"

bibtex_bibfiles: [references.bib]
execute:
  execute_notebooks: "off"
parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]
latex:
  use_jupyterbook_latex: false
sphinx:
  recursive_update: true
  config:
    # Jupyter Book's own list, less live code cells and other things that the book does not use.
    extensions:
      - myst_nb
      - jupyter_book
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinxcontrib.bibtex
      - steadylift.book.citations
      - steadylift.book.search
    bibtex_default_style: plain
    bibtex_reference_style: round
    # Pages are cached separately, so an anchor must not depend on the other pages.
    bibtex_cite_id: cite-{key}
    autodoc_typehints: none
    # Slow to import, and not needed for a docstring.
    autodoc_mock_imports: [duckdb, scipy, sklearn]
    nb_merge_streams: true
    mathjax_path: tex-svg-full.js
    myst_heading_anchors: 3
    # The numbers in captions are the papers'.
    numfig: false
    default_role: literal
    html_copy_source: false
    html_use_index: false

    html_theme_options:
      # Otherwise the menu button is dead on a phone.
      navbar_persistent: []
      use_download_button: false
      use_fullscreen_button: false
