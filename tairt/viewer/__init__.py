"""The viewer: a progressive render, served to a browser.

`server` turns the page's `messages` into edits of the `session`'s `view`, by way of `controls`. `render_worker` loads
and renders that view on its own thread, and `connection` sends each page the newest result.
"""
