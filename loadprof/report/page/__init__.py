"""The report as a page: HTML in one file, a part of one for a notebook, or Markdown."""
