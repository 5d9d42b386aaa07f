"""The command `fourfold serve`."""

import os
import socket
from pathlib import Path
from typing import Annotated, Any

import typer

from fourfold.errors import InputError, quote
from fourfold.models.extras import need
from fourfold.web.operator import TOKEN, Operator


def _limit_option(metavar: str, help_text: str, minimum: float = 1) -> Any:
    return typer.Option(metavar=metavar, help=help_text, min=minimum, rich_help_panel="Limits")


def _access_option(metavar: str, help_text: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help_text, show_default=False, rich_help_panel="Access", **more)


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="With 0, any free port.")] = 8000,
    workspace: Annotated[Path, typer.Option(metavar="DIR", help="Where audits are kept.")] = Path("fourfold-workspace"),
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run audits on this Dask cluster.")] = None,
    token: Annotated[str | None, _access_option("SECRET", "What every client must give.", envvar=TOKEN)] = None,
    allow_host: Annotated[list[str] | None, _access_option("NAME", "A name that users reach the service by.")] = None,
    allow_model: Annotated[list[str] | None, _access_option("hf:NAME|URL", "A model that requests may name.")] = None,
    trust_pickle: Annotated[
        bool,
        typer.Option(
            "--trust-pickle",
            help="Accept joblib and pickle models. It needs a token, and whoever has that can then run code here.",
            rich_help_panel="Access",
        ),
    ] = False,
    at_once: Annotated[int, _limit_option("N", "Audits that run at the same time.")] = Operator.at_once,
    queue: Annotated[int, _limit_option("N", "Audits that may wait.", 0)] = Operator.queue,
    max_upload: Annotated[int, _limit_option("MB", "The total size of one audit's uploads.")] = Operator.max_upload,
    max_unpacked: Annotated[
        int, _limit_option("MB", "The size of one archive when it is unpacked.")
    ] = Operator.max_unpacked,
    max_memory: Annotated[int, _limit_option("MB", "The memory of one audit.")] = Operator.max_memory,
    max_minutes: Annotated[
        float, _limit_option("N", "The minutes that one audit may run.", 0.01)
    ] = Operator.max_minutes,
) -> None:
    """Start the web app and the REST service."""
    for module in ("fastapi", "psutil", "python_multipart", "tomli_w", "uvicorn"):
        need(module, "fourfold serve")
    import uvicorn

    from fourfold.web.app import create_app
    from fourfold.web.guard import API, is_loopback

    if not (token or is_loopback(host)):
        raise InputError(f"other machines can reach {quote(host)}; set {TOKEN} to a long random token, or give --token")
    machine_names = (
        [] if is_loopback(host) else [name for name in (host, socket.gethostname()) if name and ":" not in name]
    )
    operator = Operator(
        token=token,
        hosts=(*machine_names, *(allow_host or ())),
        models=tuple(allow_model or ()),
        trust_pickle=trust_pickle,
        scheduler=scheduler,
        at_once=at_once,
        queue=queue,
        max_upload=max_upload,
        max_unpacked=max_unpacked,
        max_memory=max_memory,
        max_minutes=max_minutes,
    )
    with _listen(host, port) as listener:
        app = create_app(workspace, operator)
        address = f"http://{_url_host(host)}:{listener.getsockname()[1]}"
        print(f"fourfold is at {address}\nIts REST service is described at {address}{API}/openapi.json", flush=True)
        print(f"Audits are kept in {workspace}. Ctrl-C stops it.", flush=True)
        config = uvicorn.Config(app, log_level="warning", server_header=False, ws="none", timeout_graceful_shutdown=5)
        try:
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            return
        finally:
            app.state.service.close()


def _url_host(host: str) -> str:
    """Return the host as a browser on this machine would address it."""
    if host in ("0.0.0.0", "::", ""):
        return "localhost"
    return f"[{host}]" if ":" in host else host


def _listen(host: str, port: int) -> socket.socket:
    """Return a listening socket. It is opened before the workspace is touched, and a failure gets a short message."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        errno = getattr(error, "errno", None) or 0
        cause = os.strerror(errno) if errno > 0 else "no such address"
        raise InputError(f"cannot listen on {quote(host)}, port {port} ({cause}); change --host or --port") from None
