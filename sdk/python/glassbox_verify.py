#!/usr/bin/env python3
"""Check a Glassbox bundle offline.

Written from docs/ledger-format.md, whose rules under "Verifying" are cited by number. It shares no
code with `glassbox verify`, and needs Python 3.11 and the `cryptography` package.

exit codes:
  0  intact and complete
  1  altered, damaged, or not signed by a trusted key
  2  no verdict: a wrong call, or the file is not a bundle
  3  intact as far as it goes
"""

import argparse
import base64
import bisect
import hashlib
import io
import re
import struct
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

try:
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519
except ImportError:  # Left alone, Python would exit 1, which here means "altered".
    print("glassbox_verify: run `pip install cryptography` first", file=sys.stderr)
    sys.exit(2)

KIB, MIB = 1 << 10, 1 << 20
MAX_DIRECTORY, MAX_CHECKPOINT, MAX_DETAIL = 512 * KIB, 128 * KIB, 8 * MIB
MAX_KINDS, MAX_RANGES, MAX_ANCESTORS = 4096, 1 << 20, 255
SESSION, TENANT, ANNEX, HOST = 1, 2, 3, 4
PRESENT, WITHHELD, ERASED = 0, 1, 2
MARKER, PARTS = "glassbox-bundle", ("charter", "seals", "headers", "details")
NO_PARENT = bytes(56)
LONGEST_ENTRY = 46 + 3 * 0xFFFF

# By name and key id, a function that raises InvalidSignature given a wrong (signature, text).
Keys = dict[tuple[str, bytes], Callable[[bytes, bytes], None]]


class Fault(Exception):
    """Something is wrong with the record, at the place that `at` fills in."""

    place = ""


class NoVerdict(Exception):
    """The call is wrong, or the file is not a bundle."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Fault(otherwise)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Names the place of any fault inside, unless a closer one is known."""
    try:
        yield
    except Fault as fault:
        fault.place = fault.place or place
        raise
    except (ValueError, zlib.error) as error:
        with at(place):
            raise Fault(f"it cannot be decoded: {error}") from error


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def digest(domain: str, data: bytes) -> bytes:
    return sha256(b"glassbox/v1/" + domain.encode() + b"\0" + data)


def unbase64(text: str) -> bytes:
    data = base64.b64decode(text, validate=True)
    require(base64.b64encode(data).decode() == text, "its base64 is not canonical")
    return data


class Reader:
    """Takes exact amounts from a sequence of chunks, holding little more than was asked for."""

    def __init__(self, source: bytes | Iterator[bytes]) -> None:
        self.chunks = iter([source]) if isinstance(source, bytes) else source
        self.held = bytearray()

    def has(self, size: int) -> bool:
        while len(self.held) < size and (chunk := next(self.chunks, None)) is not None:
            self.held += chunk
        return len(self.held) >= size

    def take(self, size: int) -> bytes:
        require(self.has(size), "it is missing or cut short")
        data = bytes(self.held[:size])
        del self.held[:size]
        return data

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def short(self) -> bytes:
        return self.take(self.take(1)[0])

    def end(self) -> None:
        require(not self.has(1), "bytes are left over")


class Member(NamedTuple):
    offset: int
    name: str
    flags: int
    method: int
    crc: int
    packed: int
    size: int


class Zip:
    """Rules 1 and 2. The zipfile module forgives bytes outside the members; the format does not."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, file.seek(0, io.SEEK_END)
        self.members: dict[str, Member] = {}
        try:
            with at("zip"):
                directory = self.read_directory()
        finally:  # Rule 1 comes before any fault in the directory.
            self.require_version_1()
        with at("zip"):
            self.check_layout(directory)
        with at(MARKER):
            require(self.whole(MARKER, KIB) == b"glassbox bundle 1\n", "it names no version")
        with at("zip"):
            expanded = sum(member.size for member in self.members.values())
            require(expanded <= 64 * MIB + 100 * self.size, "it expands past the limit")

    def read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset < self.size:
            return b""
        self.file.seek(offset)
        return self.file.read(size)

    def require_version_1(self) -> None:
        first = re.match(rb"(?s)PK\x03\x04.{22}\x0f\0..glassbox-bundle", self.read(0, 45))
        if not (first or MARKER in self.members or {"seals", "headers"} <= self.members.keys()):
            raise NoVerdict("this file is not a Glassbox bundle")
        with suppress(Fault), at(MARKER):
            if re.match(rb"glassbox bundle ([2-9]|[1-9][0-9]+)\n", self.whole(MARKER, KIB)):
                raise NoVerdict("this bundle has a later version: use a newer verifier")

    def read_directory(self) -> int:
        """Lists the members and returns the directory's offset. It lists before it judges."""
        tail = max(0, self.size - 65 * KIB)
        found = self.read(tail, 65 * KIB).rfind(b"PK\5\6", 0, -18)
        require(found >= 0, "it has no directory")
        end = tail + found
        count, size, start, comment = Reader(self.read(end, 22)).unpack("<10xHIIH")
        last = end + 22 == self.size and comment == 0
        if (locator := self.read(end - 20, 20)).startswith(b"PK\6\7"):
            end -= 76
            magic, *wide = Reader(self.read(end, 56)).unpack("<4s28xQQQ")
            require(
                magic == b"PK\6\6" and locator[4:] == struct.pack("<IQI", 0, end, 1), "bad Zip64"
            )
            count, size, start = wide
        entries, listed = Reader(self.read(end - size, min(size, MAX_DIRECTORY))), 0
        # Of a directory that is over the limit, list only entries that are sure to be whole.
        while entries.has(1 if size <= MAX_DIRECTORY else LONGEST_ENTRY):
            magic, flags, method, crc, packed, full, *lengths, offset = entries.unpack(
                "<4s4xHH4xIIIHHH8xI"
            )
            require(magic == b"PK\1\2", "its directory is damaged")
            name, extra, _ = (entries.take(length) for length in lengths)
            full, packed, offset = widen((full, packed, offset), Reader(extra))
            member = Member(offset, name.decode("latin-1"), flags, method, crc, packed, full)
            self.members[member.name], listed = member, listed + 1
        require(size <= MAX_DIRECTORY, "its directory is over the limit")
        require(listed == count == len(self.members), "a member is repeated or miscounted")
        require(last and start + size == end, "it has a comment, or bytes outside its members")
        return int(start)

    def data_offset(self, member: Member) -> int:
        magic, method, name, extra = Reader(self.read(member.offset, 30)).unpack("<4s4xH16xHH")
        local = magic, method, self.read(member.offset + 30, name).decode("latin-1")
        require(local == (b"PK\3\4", member.method, member.name), "a local header disagrees")
        return int(member.offset + 30 + name + extra)

    def check_layout(self, directory: int) -> None:
        members = sorted(self.members.values())
        starts = [member.offset for member in members] + [directory]
        require(starts[0] == 0, "bytes come before the first member")
        for member, following in zip(members, starts[1:], strict=True):
            end = self.data_offset(member) + member.packed
            if member.flags & 8:  # A data descriptor: a signature or none, the CRC, two sizes.
                require(following - end in (12, 16, 20, 24), "members do not lie end to end")
                signature = b"PK\7\x08" if following - end in (16, 24) else b""
                opening = signature + struct.pack("<I", member.crc)
                require(self.read(end, len(opening)) == opening, "a data descriptor disagrees")
            else:
                require(following == end, "members do not lie end to end")

    def chunks(self, member: Member) -> Iterator[bytes]:
        require(member.method in (0, 8), "a member is neither stored nor deflated")
        inflater = zlib.decompressobj(-15) if member.method else None
        start, size, crc = self.data_offset(member), 0, 0
        end = start + member.packed
        for offset in range(start, end, 4 * KIB):  # 4 KiB inflate to about 4 MiB at most.
            chunk = self.read(offset, min(4 * KIB, end - offset))
            if inflater:
                chunk = inflater.decompress(chunk)
                require(not inflater.unused_data, "bytes follow a member's deflated data")
            size, crc = size + len(chunk), zlib.crc32(chunk, crc)
            require(size <= member.size, "a member is longer than the directory says")
            yield chunk
        require(not inflater or inflater.eof, "a member's deflated data is cut short")
        require((size, crc) == (member.size, member.crc), f"{member.name} has a wrong size or CRC")

    def open(self, name: str) -> Reader:
        require(name in self.members, f"the member {name} is missing")
        return Reader(self.chunks(self.members[name]))

    def whole(self, name: str, limit: int) -> bytes:
        reader = self.open(name)
        require(not reader.has(limit + 1), "it is too long")
        return bytes(reader.held)


def widen(values: tuple[int, ...], extra: Reader) -> list[int]:
    """Replaces each value that overflowed 32 bits with the one in the Zip64 extra field."""
    wide = Reader(b"")
    while 0xFFFFFFFF in values and not wide.has(1):
        tag, length = extra.unpack("<HH")
        field = extra.take(length)
        wide = Reader(field if tag == 1 else b"")
    return [wide.unpack("<Q")[0] if value == 0xFFFFFFFF else value for value in values]


def parse_keys(text: str) -> Keys:
    keys: Keys = {}
    for line in map(str.strip, text.splitlines()):
        if not line or line.startswith("#"):
            continue
        require(line.count("+") >= 2 and line[0] != "+", "a line is not NAME+ID+KEY")
        name, key_id, encoded = line.split("+", 2)
        data = unbase64(encoded)
        require(data[:1] in (b"\1", b"\2"), "a key is neither Ed25519 nor ECDSA")
        edwards = data[0] == 1
        derived = sha256(name.encode() + b"\n" + data if edwards else data[1:])[:4]
        require(key_id.lower() == derived.hex(), "a key does not match its id")
        if edwards:
            keys[name, derived] = ed25519.Ed25519PublicKey.from_public_bytes(data[1:]).verify
        else:
            keys[name, derived] = ecdsa(data[1:])
    require(keys, "it is empty")
    return keys


def ecdsa(der: bytes) -> Callable[[bytes, bytes], None]:
    key, curves = serialization.load_der_public_key(der), (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
    if not isinstance(key, ec.EllipticCurvePublicKey) or not isinstance(key.curve, curves):
        raise Fault("an ECDSA key is not on P-256, P-384 or P-521")
    return lambda signature, text: key.verify(signature, text, ec.ECDSA(hashes.SHA256()))


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes
    unchecked: int


def trusted_checkpoint(note: bytes, keys: Keys) -> Checkpoint:
    """Rule 3."""
    require(len(note) <= MAX_CHECKPOINT, "it is too long")
    require(note.endswith(b"\n") and not re.search(rb"[\0-\t\v-\x1f]", note), "it is not a note")
    text, _, signatures = note.decode().rpartition("\n\n")
    head = re.match(r"(.+)\n(0|[1-9][0-9]{0,18})\n(.{44})\n", text + "\n")
    if not head or int(head[2]) > 1 << 60 or len(root := unbase64(head[3])) != 32:
        raise Fault("its text is not an origin, a size and a root")
    lines, signers = signatures.split("\n")[:-1], set()
    require(len(set(lines)) == len(lines) <= 100, "a signature line is repeated, or over 100")
    for line in lines:
        fields = re.fullmatch(r"— ([^\s+]+) (\S+)", line)
        if not fields or len(signature := unbase64(fields[2])) <= 4:
            raise Fault("a signature line is malformed")
        if (signer := (fields[1], signature[:4])) in keys:
            require(signer not in signers, "a trusted key signed it twice")
            signers.add(signer)
            try:
                keys[signer](signature[4:], text.encode() + b"\n")
            except InvalidSignature:
                raise Fault("a trusted key's signature is wrong") from None
    require(any(name == head[1] for name, _ in signers), "no trusted key of its origin signed it")
    return Checkpoint(head[1], int(head[2]), root, len(lines) - len(signers))


class Seal(NamedTuple):
    stream: bytes
    number: int
    final: bool
    events: int
    head: bytes
    before: bytes
    hash: bytes


def parse_seal(data: bytes) -> Seal:
    version, stream, number, final, events, head, before = struct.unpack(
        ">B16sQB8xQ32s32s16x", data
    )
    require(version == 1 and final <= 1, "its version or final flag is unknown")
    return Seal(stream, number, final == 1, events, head, before, digest("seal", data))


def prove(seal: Seal, index: int, proof: bytes, checkpoint: Checkpoint) -> None:
    wrong = "the seal is not proved to be in the checkpoint"
    require(index < checkpoint.size, wrong)
    tag = digest("tag", seal.stream + seal.number.to_bytes(8))
    node, last = sha256(b"\0\1" + tag + seal.hash), checkpoint.size - 1
    for offset in range(0, len(proof), 32):
        require(last > 0, wrong)
        if index & 1 or index == last:
            node = sha256(b"\1" + proof[offset : offset + 32] + node)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            node = sha256(b"\1" + node + proof[offset : offset + 32])
        index, last = index >> 1, last >> 1
    require(last == 0 and node == checkpoint.root, wrong)


class Receipt(NamedTuple):
    stream: bytes
    seal: bytes
    leaf: int
    proof: bytes
    checkpoint: bytes


def parse_receipt(text: str) -> Receipt:
    fields = re.fullmatch(
        r"\s*glassbox-receipt/1\s+stream=([0-9a-fA-F]{32})\s+seal=(\S+)"
        r"\s+index=([0-9]{1,19})\s+proof=(\S*)\s+checkpoint=(\S+)\s*",
        text,
    )
    if not fields:
        raise Fault("it does not have the six fields")
    seal, proof = unbase64(fields[2]), unbase64(fields[4])
    require(len(seal) == 122 and len(proof) % 32 == 0, "its seal or proof has a wrong length")
    return Receipt(bytes.fromhex(fields[1]), seal, int(fields[3]), proof, unbase64(fields[5]))


class Stream:
    """Rule 4, for the four members whose names start with the prefix."""

    def __init__(self, bundle: Zip, prefix: str, checkpoint: Checkpoint) -> None:
        self.bundle, self.prefix, self.checkpoint = bundle, prefix, checkpoint
        self.label = prefix.replace(".", " ")
        self.kinds: Counter[bytes] = Counter()
        self.states: Counter[int] = Counter()
        with at(self.label + "charter"):
            data = bundle.whole(prefix + "charter", KIB)
            charter, self.hash = Reader(data), digest("charter", data)
            version, self.role, self.id, self.parent = charter.unpack(">BB16s56s")
            origin, self.tenant = charter.short().decode(), charter.short().decode()
            charter.end()
            require(version == 1 and SESSION <= self.role <= HOST, "its version or role is unknown")
            require(origin == checkpoint.origin, "its origin is not the checkpoint's")
            forbidden = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
            require(
                not re.search(forbidden, origin + self.tenant), "a name has a control character"
            )
            require(self.tenant or self.role in (ANNEX, HOST), "its tenant is empty")
            require(self.parent == NO_PARENT or self.role in (SESSION, ANNEX), "it has a parent")

    def seals(self) -> Iterator[Seal]:
        with at(self.label + "seal 0"):
            reader = self.bundle.open(self.prefix + "seals")
        last = Seal(self.id, -1, False, 0, self.hash, b"", bytes(32))
        while True:
            with at(f"{self.label}seal {last.number + 1}"):
                if last.number >= 0 and not reader.has(1):
                    return
                seal, (index, length) = parse_seal(reader.take(122)), reader.unpack(">QB")
                require(not last.final, "it follows a final seal")
                require(seal.stream == self.id, "it belongs to another stream")
                require(seal.number == last.number + 1, "it is out of order")
                require(seal.before == last.hash, "it does not follow the seal before")
                require(seal.events >= last.events, "its count falls")
                require(seal.number or not seal.events, "the first seal counts events")
                prove(seal, index, reader.take(32 * length), self.checkpoint)
            yield (last := seal)

    def events(self) -> Iterator[tuple[int, bytes, bytes, int]]:
        """Yields each event's number, kind, reference and detail's state, and sets last_seal."""
        with at(self.label + "events"):
            headers, details = (self.bundle.open(self.prefix + part) for part in PARTS[2:])
        head, count = self.hash, 0
        for seal in self.seals():
            for number in range(count, seal.events):
                with at(f"{self.label}event {number}"):
                    header = headers.take(*headers.unpack(">H"))
                    kind, reference, commitment = self.parse_header(header, number, head)
                    state = check_detail(details, commitment)
                head = digest("event", header)
                yield number, kind, reference, state
            with at(f"{self.label}seal {seal.number}"):
                require(seal.head == head, "the events before it are not those that it sealed")
            count, self.last_seal = seal.events, seal
        with at(f"{self.label}event {count}"):
            require(not headers.has(1) and not details.has(1), "no seal counts it")

    def parse_header(self, data: bytes, number: int, head: bytes) -> tuple[bytes, bytes, bytes]:
        header = Reader(data)
        version, stream, sequence, before, commitment = header.unpack(">B16sQ8x32s32s")
        kind, source, outcome, reference = (header.short() for _ in range(4))
        header.end()
        require(version == 1, "its version is unknown")
        require(stream == self.id, "it belongs to another stream")
        require(sequence == number, "it is out of order")
        require(before == head, "it does not follow the event before")
        words = all(re.fullmatch(rb"[a-z0-9._-]{0,64}", word) for word in (kind, source, outcome))
        require(kind and source and words, "its kind, source or outcome is malformed")
        return kind, reference, commitment

    def erasures(self, parent: "Stream") -> dict[bytes, list[tuple[int, int]]]:
        """Returns the ranges that this annex erases, by stream id, ready for bisection."""
        with at(self.label + "charter"):
            fixed = ANNEX, digest("annex", parent.id)[:16], parent.id + bytes(8) + parent.hash
            same = (self.role, self.id, self.parent) == fixed and self.tenant == parent.tenant
            require(same, "it is not that of its stream's annex")
        ranges: dict[bytes, list[tuple[int, int]]] = {self.id: [], parent.id: []}
        for number, kind, reference, _ in self.events():
            if kind == b"erasure":
                with at(f"{self.label}event {number}"):
                    require(
                        len(reference) > 16 and len(reference) % 16 == 0, "it names no whole ranges"
                    )
                    require(reference[:16] in ranges, "it erases from another stream")
                    for first, last in struct.iter_unpack(">QQ", reference[16:]):
                        require(first <= last, "a range runs backwards")
                        ranges[reference[:16]].append((first, last))
                    require(sum(map(len, ranges.values())) <= MAX_RANGES, "too many erased ranges")
        for spans in ranges.values():
            spans.sort()
            for i in range(1, len(spans)):  # Now a range reaches as far as any before it.
                spans[i] = spans[i][0], max(spans[i][1], spans[i - 1][1])
        return ranges

    def check(self, erased: list[tuple[int, int]]) -> None:
        for number, kind, _, state in self.events():
            self.kinds[kind] += 1
            self.states[state] += 1
            with at(f"{self.label}event {number}"):
                require(len(self.kinds) <= MAX_KINDS, "too many kinds of event")
                if state == ERASED:
                    i = bisect.bisect(erased, (number, 1 << 64))
                    require(i and erased[i - 1][1] >= number, "no erasure names its detail")


def check_detail(details: Reader, commitment: bytes) -> int:
    state, length = details.unpack(">BI")
    if state == PRESENT:
        require(16 <= length <= 16 + MAX_DETAIL, "its detail has no salt, or is too long")
        require(digest("detail", details.take(length)) == commitment, "its detail was changed")
    else:
        require(state in (WITHHELD, ERASED) and not length, "its detail's state is malformed")
    return int(state)


def verify(file: BinaryIO, keys: Keys, receipt: Receipt | None) -> list[Stream]:
    """Rules 1 to 6. Returns every stream, the main one first."""
    bundle = Zip(file)
    with at("checkpoint"):
        checkpoint = trusted_checkpoint(bundle.whole("checkpoint", MAX_CHECKPOINT), keys)
    streams: list[Stream] = []
    child = None
    for prefix in ["", *(f"ancestor{n + 1}." for n in range(MAX_ANCESTORS))]:
        if child and prefix + "charter" not in bundle.members:
            break
        streams.append(stream := Stream(bundle, prefix, checkpoint))
        with at(stream.label + "charter"):
            require(stream.role == SESSION if child else stream.role != ANNEX, "its role is wrong")
        erased = {}
        if prefix + "annex.charter" in bundle.members:
            streams.append(annex := Stream(bundle, prefix + "annex.", checkpoint))
            erased = annex.erasures(stream)  # A pass of its own: an annex can erase from itself.
            annex.check(erased[annex.id])
        stream.check(erased.get(stream.id, []))
        last = stream.last_seal
        with at(f"{stream.label}seal {last.number}"):
            named = last.stream + last.number.to_bytes(8) + last.hash
            require(not child or child.parent == named, "it is not the seal that its child names")
        child = stream
    with at("zip"):
        known = {MARKER, "checkpoint", *(s.prefix + part for s in streams for part in PARTS)}
        for name in sorted(bundle.members.keys() - known):
            raise Fault(f"the member {name[:64]} does not belong")
    if receipt:
        with at("receipt"):
            theirs = trusted_checkpoint(receipt.checkpoint, keys)
            require(theirs.origin == checkpoint.origin, "it is from another log")
            seal = parse_seal(receipt.seal)
            require(receipt.stream == seal.stream, "its stream is not its seal's")
            prove(seal, receipt.leaf, receipt.proof, theirs)
            require(seal in streams[0].seals(), "the bundle does not hold its seal")
            require(
                theirs.size != checkpoint.size or theirs.root == checkpoint.root, "the log forked"
            )
    return streams


def verdict(streams: list[Stream], with_receipt: bool) -> tuple[int, list[str]]:
    """Rule 7. Returns the exit code and the report."""
    main, lines = streams[0], []
    doubts = [] if main.last_seal.final else ["no final seal: the stream is open, or was cut"]
    for stream in streams:
        name, withheld = stream.label or "main ", stream.states[WITHHELD]
        lines.append(
            f"  {name}stream {stream.id.hex()}: events {stream.last_seal.events},"
            f" erased {stream.states[ERASED]}, withheld {withheld}"
        )
        counts = withheld, stream.kinds[b"gap"], stream.kinds[b"finding"]
        for what, count in zip(("withheld details", "gaps", "findings"), counts, strict=True):
            doubts += [f"{what} in the {name}stream: {count}"] if count else []
    history = "beyond the receipt's seal" if with_receipt else "(no receipt was given)"
    return 3 if doubts else 0, [
        "INCOMPLETE: intact as far as it goes." if doubts else "INTACT: complete and unchanged.",
        *(f"  because {doubt}" for doubt in doubts),
        f"  origin {main.checkpoint.origin}, tenant {main.tenant or '(none)'}",
        *lines,
        "Not checked:",
        f"  - witnesses' cosignatures (lines by other keys: {main.checkpoint.unchecked})",
        f"  - that the host signed no second history {history}",
        "  - that no annex has later events",
    ]


@contextmanager
def text_of(path: str, what: str) -> Iterator[str]:
    """Reads a file as an editor may have saved it. A fault in it is the caller's."""
    try:
        with at(path), open(path, "rb") as file:
            require(len(data := file.read(MIB + 1)) <= MIB, "it is too long")
            yield data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (Fault, UnsupportedAlgorithm) as error:
        raise NoVerdict(f"{path} is not {what}: {error}") from error


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bundle", metavar="BUNDLE")
    trust = "trust the public keys in this file; may be repeated"
    parser.add_argument("--key", metavar="FILE", action="append", required=True, help=trust)
    parser.add_argument("--receipt", metavar="FILE", help="also require the history that this pins")
    args = parser.parse_args(argv)
    try:
        keys: Keys = {}
        for path in args.key:
            with text_of(path, "a file of keys, as `glassbox pubkey` prints") as text:
                keys |= parse_keys(text)
        receipt = None
        if args.receipt is not None:
            with text_of(args.receipt, "a receipt") as text:
                receipt = parse_receipt(text)
        with open(args.bundle, "rb") as file:
            code, lines = verdict(verify(file, keys, receipt), receipt is not None)
    except Fault as fault:
        code, lines = 1, ["ALTERED: do not rely on this record.", f"  at {fault.place}: {fault}"]
    except (NoVerdict, OSError) as error:
        code, lines = 2, [f"glassbox_verify: {error}"]
    for line in lines:  # Names come from the bundle, so only printable ASCII reaches the terminal.
        print(line.encode("unicode_escape").decode(), file=sys.stderr if code == 2 else sys.stdout)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
