"""The command `tairt view`."""

import os
import sys
import warnings
import webbrowser
from argparse import Namespace
from urllib.parse import urlsplit

from tairt.batch.option_scopes import reject_inapplicable_options
from tairt.batch.options import JobOptions
from tairt.cli.messages import print_message
from tairt.cli.render_arguments import RenderArguments
from tairt.viewer.api import Viewer, create_session


def run_viewer(namespace: Namespace) -> int:
    """Serve the viewer until Ctrl-C. Standard output gets only the URL."""
    values = dict(vars(namespace))
    source = values.pop("scene", None)
    port = values.pop("port", 0)
    opens_browser = values.pop("open", False)
    arguments = RenderArguments.from_namespace(Namespace(**values))
    reject_inapplicable_options(JobOptions(arguments.settings, command_line_names=arguments.given_names))
    options = {**arguments.load_options, **arguments.settings, "camera": arguments.camera, "time": arguments.time}
    session = create_session(source, options)

    def show_warning(message: object, *_: object, **__: object) -> None:
        if str(message) not in session.notices:
            print_message(message)
        session.add_notice(str(message))

    warnings.showwarning = show_warning  # `main` restores it.
    with Viewer(session, port, arguments.arch) as viewer:
        print(viewer.url, flush=True)
        if "SSH_CONNECTION" in os.environ:
            port = urlsplit(viewer.url).port
            print_message(f"forward the port from your computer with: ssh -N -L {port}:127.0.0.1:{port} HOST")
        if sys.stderr.isatty():
            print_message("open this URL in a browser; Ctrl-C stops the viewer")
        if opens_browser and not webbrowser.open(viewer.url):
            print_message("--open: this machine has no browser")
        viewer.wait()
    return 0
