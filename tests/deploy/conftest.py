from tests.stream.conftest import apache, kafka, streams  # noqa: F401
