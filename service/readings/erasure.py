"""Recognising the id of an erased site without holding it, so that the next feed does not bring it back."""

from collections.abc import Sequence

from service.signing import Signer
from service.store import erasures, sites
from service.store.database import Connection


def erasure_digest(signer: Signer, tenant_id: int, site: str) -> str:
    return signer.sign_erasure(f"erased site of tenant {tenant_id}", site.encode())


def erased_among(connection: Connection, signer: Signer, tenant_id: int, names: Sequence[str]) -> list[str]:
    digests = {erasure_digest(signer, tenant_id, name): name for name in names}
    return sorted(digests[digest] for digest in erasures.among_digests(connection, tenant_id, list(digests)))


def require_not_erased(connection: Connection, signer: Signer, tenant_id: int, names: Sequence[str]) -> None:
    """For sites that were just written. An erasure that was under way has ended by then, and shows."""
    if erased_among(connection, signer, tenant_id, names):
        raise sites.SiteErased
