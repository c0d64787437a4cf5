"""TLS and SASL, in the keywords that aiokafka and kafka-python share."""

import ssl
from pathlib import Path
from typing import Any

from tidegate.errors import TidegateError
from tidegate.settings import KafkaSettings


def security_options(settings: KafkaSettings) -> dict[str, Any]:
    sasl = _sasl(settings)
    files = (settings.tls_ca_file, settings.tls_cert_file, settings.tls_key_file)
    if settings.tls is False and any(files):
        raise TidegateError("--no-tls cannot go with TLS files.")
    # A password is sent in the clear only when that is asked for.
    if settings.tls or (settings.tls is None and (sasl or any(files))):
        return sasl | {"security_protocol": "SASL_SSL" if sasl else "SSL", "ssl_context": _context(settings)}
    return sasl | {"security_protocol": "SASL_PLAINTEXT" if sasl else "PLAINTEXT"}


def _sasl(settings: KafkaSettings) -> dict[str, Any]:
    password = settings.sasl_password.get_secret_value() if settings.sasl_password else None
    if password and settings.sasl_password_file:
        raise TidegateError("Set --sasl-password or --sasl-password-file, not both.")
    options = {
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": password or _secret(settings.sasl_password_file),
    }
    if any(options.values()) and not all(options.values()):
        raise TidegateError("SASL needs all of --sasl-mechanism, --sasl-username and a password.")
    return options if settings.sasl_mechanism else {}


def _context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca_file)
    except ssl.SSLError:
        raise TidegateError(f"{settings.tls_ca_file} holds no certificate in PEM.") from None
    if settings.tls_key_file and not settings.tls_cert_file:
        raise TidegateError("--tls-key-file needs --tls-cert-file.")
    if settings.tls_cert_file:
        try:
            # With no password at all, OpenSSL would stop to ask for one.
            password = _secret(settings.tls_key_password_file)
            context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, lambda: password)
        except ssl.SSLError:
            raise TidegateError(
                f"Cannot load {settings.tls_cert_file} with its key. Both must be PEM and match, "
                "and an encrypted key needs --tls-key-password-file."
            ) from None
    return context


def _secret(file: Path | None) -> str:
    try:
        return file.read_text("utf-8-sig").rstrip("\r\n") if file else ""
    except UnicodeDecodeError:
        raise TidegateError(f"{file} is not text in UTF-8.") from None
