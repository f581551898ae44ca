"""Connecting to a Neo4j server through the official driver or a py2neo graph."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import neo4j
from neo4j.exceptions import AuthError, DriverError, Neo4jError

from graph_build.errors import GraphError

# Runs a statement with parameters in one transaction, and returns its rows.
QueryRunner = Callable[[str, dict[str, Any]], list[list[Any]]]

CONNECTION_TIMEOUT_SECONDS = 5
_PACKAGE = Path(__file__).parent
# The directory is inside the package in a wheel, and beside it in a checkout.
CYPHER_DIRECTORY = (
    _PACKAGE / "cypher" if (_PACKAGE / "cypher").is_dir() else _PACKAGE.parent / "cypher"
)


@cache
def load_statement(name: str) -> str:
    """Return the content of cypher/`name`.cypher."""
    files = {file.stem: file for file in sorted(CYPHER_DIRECTORY.glob("*.cypher"))}
    if name not in files:
        raise GraphError(f"There is no query {name!r}. There are: {', '.join(files)}.")
    return files[name].read_text(encoding="utf-8")


@contextmanager
def connect(uri: str) -> Iterator[neo4j.Driver]:
    """Yield a driver for `uri`, authenticated by NEO4J_USERNAME and NEO4J_PASSWORD.

    Driver and server errors, including those inside the block, are raised as a one-line GraphError.
    """
    if "@" in uri or "password" in uri.lower():
        raise GraphError("Take the password out of the Neo4j address, and set NEO4J_PASSWORD.")
    user, password = os.environ.get("NEO4J_USERNAME") or "neo4j", os.environ.get("NEO4J_PASSWORD")
    try:
        if uri.lower().startswith("http"):
            raise ValueError("That is the address of Neo4j Browser.")
        driver = neo4j.GraphDatabase.driver(
            uri,
            auth=(user, password) if password else None,
            connection_timeout=CONNECTION_TIMEOUT_SECONDS,
            connection_acquisition_timeout=CONNECTION_TIMEOUT_SECONDS,
            max_transaction_retry_time=CONNECTION_TIMEOUT_SECONDS,
            telemetry_disabled=True,
        )
    except (DriverError, ValueError):
        raise GraphError(
            f"{uri!r} is not a Neo4j address. Write it like bolt://localhost:7687"
        ) from None
    try:
        with driver, _silence_notifications():
            driver.verify_connectivity()
            yield driver
    except AuthError:
        raise GraphError(
            f"Neo4j at {uri} refused the user {user}. Set NEO4J_PASSWORD to the right password, "
            "and NEO4J_USERNAME for another user."
        ) from None
    except Neo4jError as error:
        advice = " Check NEO4J_DATABASE." if "NotFound" in (error.code or "") else ""
        raise GraphError(
            f"Neo4j at {uri} answered: {_get_first_line(error.message)}{advice}"
        ) from None
    except DriverError as error:
        raise GraphError(
            f"Neo4j at {uri} does not answer ({type(error).__name__}). "
            "Check that it is running and that this is its Bolt port, then run this again."
        ) from None


def create_query_runner(server: Any, read_only: bool = False) -> QueryRunner:
    """Adapt a `neo4j.Driver`, which uses the database NEO4J_DATABASE, or a `py2neo.Graph`.

    With `read_only`, the server rejects any statement that writes.
    """
    if isinstance(server, neo4j.Driver):
        database = os.environ.get("NEO4J_DATABASE") or None
        routing = neo4j.RoutingControl.READ if read_only else neo4j.RoutingControl.WRITE
        return lambda text, parameters: server.execute_query(
            text,
            parameters,
            routing_=routing,
            database_=database,
            result_transformer_=neo4j.Result.values,
        )
    if any(kind.__module__.startswith("py2neo.") for kind in type(server).__mro__):
        run = server.query if read_only else server.run
        return lambda text, parameters: [list(row) for row in run(text, parameters)]
    raise TypeError(f"Expected a neo4j.Driver or a py2neo.Graph, not {type(server).__name__}.")


@contextmanager
def _silence_notifications() -> Iterator[None]:
    """Drop the server's query hints in the client. Filtering them on the server needs Neo4j 5.7."""
    logger = logging.getLogger("neo4j.notifications")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _get_first_line(message: str | None) -> str:
    return (message or "an error").strip().splitlines()[0]
