"""Signing: making the signature of a document, and scoring the similarity of two signatures.

docs/signatures.md is the specification. native/ is the C kernel, and twin/ gives the same bits in
numpy where nothing can be compiled.
"""

from neardup_db.signing.content import Content
from neardup_db.signing.exact import features, jaccard
from neardup_db.signing.imprecise import neighborhood
from neardup_db.signing.kernel import kernel_name
from neardup_db.signing.signature import Signature, Signatures
from neardup_db.signing.signer import Signer

__all__ = [
    "Content",
    "Signature",
    "Signatures",
    "Signer",
    "features",
    "jaccard",
    "kernel_name",
    "neighborhood",
]
