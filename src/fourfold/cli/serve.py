"""`fourfold serve`."""

import os
import socket
from pathlib import Path
from typing import Annotated, Any

import typer

from fourfold.errors import InputError, quote
from fourfold.models.extras import need
from fourfold.web.operator import TOKEN, Operator


def _limit(metavar: str, about: str, least: float = 1) -> Any:
    return typer.Option(metavar=metavar, help=about, min=least, rich_help_panel="Limits")


def _access(metavar: str, about: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=about, show_default=False, rich_help_panel="Access", **more)


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="With 0, any free port.")] = 8000,
    workspace: Annotated[Path, typer.Option(metavar="DIR", help="Where audits are kept.")] = Path("fourfold-workspace"),
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run audits on this Dask cluster.")] = None,
    token: Annotated[str | None, _access("SECRET", "What every client must give.", envvar=TOKEN)] = None,
    allow_host: Annotated[list[str] | None, _access("NAME", "A name that users reach the service by.")] = None,
    allow_model: Annotated[list[str] | None, _access("hf:NAME|URL", "A model that requests may name.")] = None,
    at_once: Annotated[int, _limit("N", "Audits that run at the same time.")] = Operator.at_once,
    queue: Annotated[int, _limit("N", "Audits that may wait.", 0)] = Operator.queue,
    max_upload: Annotated[int, _limit("MB", "The files of one audit.")] = Operator.max_upload,
    max_unpacked: Annotated[int, _limit("MB", "What one archive unpacks to.")] = Operator.max_unpacked,
    max_memory: Annotated[int, _limit("MB", "The memory of one audit.")] = Operator.max_memory,
    max_minutes: Annotated[float, _limit("N", "The time of one audit.", 0.01)] = Operator.max_minutes,
) -> None:
    """Start the web app and the REST service."""
    for module in ("fastapi", "psutil", "python_multipart", "tomli_w", "uvicorn"):
        need(module, "fourfold serve")
    import uvicorn

    from fourfold.web.app import create_app
    from fourfold.web.guard import API, is_loopback

    if not (token or is_loopback(host)):
        raise InputError(f"other machines can reach {quote(host)}; set {TOKEN} to a long random token, or give --token")
    own = [] if is_loopback(host) else [name for name in (host, socket.gethostname()) if name and ":" not in name]
    operator = Operator(
        token=token,
        hosts=(*own, *(allow_host or ())),
        models=tuple(allow_model or ()),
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
        shown = "localhost" if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
        address = f"http://{shown}:{listener.getsockname()[1]}"
        print(f"fourfold is at {address}\nIts REST service is described at {address}{API}/openapi.json", flush=True)
        print(f"Audits are kept in {workspace}. Ctrl-C stops it.", flush=True)
        config = uvicorn.Config(app, log_level="warning", server_header=False, ws="none", timeout_graceful_shutdown=5)
        try:
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            return
        finally:
            app.state.service.close()


def _listen(host: str, port: int) -> socket.socket:
    """Before the workspace is touched, and with a message of our own."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such address"
        raise InputError(f"cannot listen on {quote(host)}, port {port} ({cause}); change --host or --port") from None
