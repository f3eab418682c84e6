"""Structured logs: JSON lines on standard error, or plain lines on a terminal."""

import logging
import sys

import structlog


def configure_logging(level: str, role: str) -> None:
    """Log unbait's messages from `level` up and libraries' warnings, each with the process `role`."""

    def add_role(_: object, __: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
        return {**event, "role": role}

    shared_processors: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
        add_role,
    ]
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared_processors)
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("unbait").setLevel(level.upper())
    # kafka-python logs every retry, and credentials at debug level. unbait logs its failures itself.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    structlog.configure(
        [*shared_processors, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
