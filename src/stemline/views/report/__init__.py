"""Reports: single HTML files that need no network. Their templates, styles and scripts lie beside this file."""
