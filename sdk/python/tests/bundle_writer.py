"""Writes bundles from docs/ledger-format.md, and signs whatever it is told to, right or wrong.

It shares no code with either verifier. Nothing here is random: salts and keys derive from names.
"""

import base64
import hashlib
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

ORIGIN = "vectors.example/log"
TIME = 1_800_000_000 * 10**9
PRESENT, WITHHELD, ERASED = 0, 1, 2
Edit = Callable[[bytes], bytes]
Members = dict[str, bytes]


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def digest(domain: str, data: bytes) -> bytes:
    return sha256(f"glassbox/v1/{domain}\0".encode() + data)


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def short(data: bytes) -> bytes:
    return bytes([len(data)]) + data


def u64(number: int) -> bytes:
    return number.to_bytes(8)


def same(data: bytes) -> bytes:
    return data


def put(offset: int, new: bytes) -> Edit:
    return lambda data: data[:offset] + new + data[offset + len(new) :]


def flip(offset: int) -> Edit:
    return lambda data: put(offset % len(data), bytes([data[offset] ^ 1]))(data)


def add(tail: bytes) -> Edit:
    return lambda data: data + tail


def swap(old: bytes, new: bytes) -> Edit:
    def edit(data: bytes) -> bytes:
        assert old in data
        return data.replace(old, new, 1)

    return edit


@dataclass
class Key:
    seed: str
    name: str = ORIGIN
    curve: ec.EllipticCurve | None = None

    def __post_init__(self) -> None:
        secret = sha256(self.seed.encode())
        self.sign: Edit
        if self.curve:
            key = ec.derive_private_key(int.from_bytes(secret[:24]), self.curve)
            scheme = ec.ECDSA(hashes.SHA256(), deterministic_signing=True)
            der = key.public_key().public_bytes(
                serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
            )
            self.sign, public = lambda text: key.sign(text, scheme), b"\2" + der
            self.id = sha256(der)[:4]
        else:
            edwards = ed25519.Ed25519PrivateKey.from_private_bytes(secret)
            self.sign, public = edwards.sign, b"\1" + edwards.public_key().public_bytes_raw()
            self.id = sha256(self.name.encode() + b"\n" + public)[:4]
        self.public = f"{self.name}+{self.id.hex()}+{b64(public)}\n".encode()

    def line(self, text: bytes, edit: Edit = same) -> bytes:
        return f"— {self.name} {b64(self.id + edit(self.sign(text)))}\n".encode()


HOST_KEY = Key("host")


@dataclass(frozen=True)
class Event:
    kind: bytes = b"process.exec"
    source: bytes = b"guest-kernel"
    outcome: bytes = b"ok"
    reference: bytes = b""
    detail: bytes = b"hello"
    state: int = PRESENT
    salt_size: int = 16


@dataclass
class Stream:
    """An edit, keyed "charter", "event N" or "seal N", changes that value before it is hashed."""

    events: Sequence[Event] = (Event(),) * 3
    counts: Sequence[int] | None = None
    final: bool = True
    id: bytes = bytes(range(16))
    role: int = 1
    parent: bytes = bytes(56)
    origin: bytes = ORIGIN.encode()
    tenant: bytes = b"acme"
    edits: dict[str, Edit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = short(self.origin) + short(self.tenant)
        self.charter = self.edited("charter", bytes([1, self.role]) + self.id + self.parent + names)
        self.heads = [digest("charter", self.charter)]
        self.headers: list[bytes] = []
        self.details: list[bytes] = []
        self.seals: list[bytes] = []
        for number, event in enumerate(self.events):
            body = sha256(self.id + u64(number))[: event.salt_size] + event.detail
            words = event.kind, event.source, event.outcome, event.reference
            header = b"\1" + self.id + u64(number) + u64(TIME + number) + self.heads[-1]
            header += digest("detail", body) + b"".join(map(short, words))
            header = self.edited(f"event {number}", header)
            body = b"" if event.state else body
            self.heads.append(digest("event", header))
            self.headers.append(len(header).to_bytes(2) + header)
            self.details.append(bytes([event.state]) + len(body).to_bytes(4) + body)
        counts = sorted({0, len(self.events)}) if self.counts is None else self.counts
        for number, count in enumerate(counts):
            final = self.final and number == len(counts) - 1
            seal = b"\1" + self.id + u64(number) + bytes([final]) + u64(TIME + count) + u64(count)
            seal += self.heads[count] + (digest("seal", self.seals[-1]) if number else bytes(32))
            self.seals.append(self.edited(f"seal {number}", seal + sha256(seal)[:16]))

    def edited(self, what: str, data: bytes) -> bytes:
        return self.edits.get(what, same)(data)

    def annex(self, *events: Event, edits: dict[str, Edit] | None = None) -> "Stream":
        parent, annex_id = self.id + u64(0) + self.heads[0], digest("annex", self.id)[:16]
        return Stream(
            events, None, False, annex_id, 3, parent, self.origin, self.tenant, edits or {}
        )

    def as_parent(self, seal: int = -1) -> bytes:
        return self.seals[seal][1:25] + digest("seal", self.seals[seal])


def erasure(stream: bytes, *bounds: int, state: int = PRESENT) -> Event:
    return Event(b"erasure", b"api", b"", stream + b"".join(map(u64, bounds)), state=state)


def leaf(seal: bytes) -> bytes:
    return b"\1" + digest("tag", seal[1:25]) + digest("seal", seal)


@dataclass
class Log:
    """A tree whose last leaves, or those from `first`, are the seals of streams, keyed by prefix."""

    streams: dict[str, Stream]
    size: int = 0
    first: int | None = None
    origin: str = ORIGIN
    signers: Sequence[Key] = (HOST_KEY,)
    edit_text: Edit = same
    edit_leaf: Edit = same

    def __post_init__(self) -> None:
        seals = [seal for stream in self.streams.values() for seal in stream.seals]
        self.size = self.size or len(seals)
        first = self.size - len(seals) if self.first is None else self.first
        self.index = {seal: first + i for i, seal in enumerate(seals)}
        self.leaves = {index: self.edit_leaf(leaf(seal)) for seal, index in self.index.items()}
        self.roots: dict[tuple[int, int], bytes] = {}
        root = b64(self.root(0, self.size))
        self.text = self.edit_text(f"{self.origin}\n{self.size}\n{root}\n".encode())
        self.checkpoint = self.text + b"\n" + b"".join(key.line(self.text) for key in self.signers)

    def root(self, low: int, high: int) -> bytes:
        if high - low == 1:
            return sha256(b"\0" + self.leaves.get(low, u64(low)))
        if not any(low <= index < high for index in self.leaves):
            return sha256(u64(low) + u64(high))  # Invented, so that a tree can be of any size.
        if (low, high) not in self.roots:
            mid = split(low, high)
            self.roots[low, high] = sha256(b"\1" + self.root(low, mid) + self.root(mid, high))
        return self.roots[low, high]

    def proof(self, seal: bytes) -> bytes:
        low, high, path = 0, self.size, b""
        while high - low > 1:
            if self.index[seal] < (mid := split(low, high)):
                path, high = self.root(mid, high) + path, mid
            else:
                path, low = self.root(low, mid) + path, mid
        return path

    def proven(self, seal: bytes) -> bytes:
        proof = self.proof(seal)
        return seal + u64(self.index[seal]) + bytes([len(proof) // 32]) + proof

    def members(self) -> Members:
        members = {"glassbox-bundle": b"glassbox bundle 1\n", "checkpoint": self.checkpoint}
        for prefix, stream in self.streams.items():
            members[prefix + "charter"] = stream.charter
            members[prefix + "seals"] = b"".join(map(self.proven, stream.seals))
            members[prefix + "headers"] = b"".join(stream.headers)
            members[prefix + "details"] = b"".join(stream.details)
        return members

    def receipt(self, number: int = -1, prefix: str = "") -> bytes:
        seal = self.streams[prefix].seals[number]
        return (
            f"glassbox-receipt/1\nstream={seal[1:17].hex()}\nseal={b64(seal)}\n"
            f"index={self.index[seal]}\nproof={b64(self.proof(seal))}\n"
            f"checkpoint={b64(self.checkpoint)}\n"
        ).encode()


def split(low: int, high: int) -> int:
    return low + (1 << (high - low - 1).bit_length() - 1)


def pack(
    members: Members | Iterable[tuple[str, bytes]],
    *,
    deflate: bool = False,
    level: int = 0,
    descriptor: bytes | None = None,
    zip64: bool = False,
    lead: bytes = b"",
    edits: dict[str, Edit] | None = None,
) -> bytes:
    """Makes a zip. `descriptor` is the signature that opens each data descriptor, if there are any.

    Only at level 0 does every zlib write the same bytes.

    An edit is keyed "data NAME" for the packed bytes, "local NAME" for those with their local header
    and descriptor, "entry NAME" for the directory's entry, or "directory".
    """
    edit = (edits or {}).get
    out, entries = bytearray(lead), []
    for text, content in members.items() if isinstance(members, dict) else members:
        name, data, crc = text.encode(), content, zlib.crc32(content)
        if deflate:
            data = zlib.compress(content, level, wbits=-15)
        data = edit(f"data {text}", same)(data)
        flags, sizes = 0 if descriptor is None else 8, (len(data), len(content))
        common = struct.pack("<HHHHH", 45 if zip64 else 20, flags, 8 * deflate, 0, 33)
        extra = struct.pack("<HHQQ", 1, 16, *reversed(sizes)) if zip64 else b""
        sums = struct.pack("<III", crc, *((0xFFFFFFFF,) * 2 if zip64 else sizes))
        local = b"PK\3\4" + common + (bytes(12) if flags else sums)
        local += struct.pack("<HH", len(name), len(extra)) + name + extra + data
        if descriptor is not None:
            local += descriptor + struct.pack("<IQQ" if zip64 else "<III", crc, *sizes)
        extra = struct.pack("<HHQQQ", 1, 24, *reversed(sizes), len(out)) if zip64 else b""
        entry = b"PK\1\2\x2d\0" + common + sums + struct.pack("<HH10x", len(name), len(extra))
        entry += struct.pack("<I", 0xFFFFFFFF if zip64 else len(out)) + name + extra
        entries.append(edit(f"entry {text}", same)(entry))
        out += edit(f"local {text}", same)(local)
    directory = edit("directory", same)(b"".join(entries))
    end = len(entries), len(entries), len(directory), len(out)
    out += directory
    if zip64:
        record = b"PK\6\6" + struct.pack("<QHH8xQQQQ", 44, 45, 45, *end)
        out += record + b"PK\6\7" + struct.pack("<IQI", 0, len(out), 1)
        end = 0xFFFF, 0xFFFF, 0xFFFFFFFF, 0xFFFFFFFF
    return bytes(out + b"PK\5\6" + struct.pack("<4xHHII2x", *end))
