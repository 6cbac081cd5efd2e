"""Holds both verifiers to the published vectors, to the stated limits, and to each other."""

import io
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import glassbox_verify
import make_vectors as made
from bundle_writer import Edit, Event, Log, Stream, add, erasure, leaf, pack, put
from make_vectors import EVENT, FOLDER, GONE, LOG, SESSION

ROOT = Path(__file__).resolve().parents[3]
SAMPLES = ROOT / "ledger/testdata/v1"
GLASSBOX = Path(os.environ.get("GLASSBOX_BINARY", ROOT / "bin/glassbox"))


class Answer(NamedTuple):
    exit: int
    text: str


def call(bundle: Path, key: Path, receipt: Path | None = None) -> list[str]:
    return [str(bundle), "--key", str(key), *(["--receipt", str(receipt)] if receipt else [])]


def run(*command: str | Path, timeout: int = 60) -> Answer:
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=timeout)
    return Answer(done.returncode, done.stdout + done.stderr)


def python(args: list[str]) -> Answer:
    with redirect_stdout(io.StringIO()) as text, redirect_stderr(text):
        return Answer(glassbox_verify.main(args), text.getvalue())


def both(calls: Sequence[list[str]]) -> list[tuple[Answer, Answer]]:
    """Returns Python's answer and Go's to each call."""
    with ThreadPoolExecutor(2) as pool:
        theirs = pool.map(lambda args: run(GLASSBOX, "verify", *args), calls)
        return list(zip([python(args) for args in calls], theirs, strict=True))


def both_on(bundles: Sequence[bytes]) -> list[tuple[Answer, Answer]]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{n}.zip") for n in range(len(bundles))]
        for path, bundle in zip(paths, bundles, strict=True):
            path.write_bytes(bundle)
        return both([call(path, FOLDER / "keys/host.pub") for path in paths])


def counts(answer: Answer) -> list[int]:
    """Reads the main stream's events, erased and withheld details from either verifier's report."""
    patterns = (
        rf"  {word} +(?:the details of )?(\d+)" for word in ("events", "erased", "withheld")
    )
    ours = re.search(r"main stream \w+: events (\d+), erased (\d+), withheld (\d+)", answer.text)
    if ours:
        return [int(number) for number in ours.groups()]
    return [int(found[1]) if (found := re.search(p, answer.text)) else 0 for p in patterns]


def mutants(seed: int) -> Iterator[bytes]:
    """Damages the zip, or a member under a right CRC, or a value that the host then signs."""
    rng = random.Random(seed)

    def mutate(data: bytes) -> bytes:
        at = rng.randrange(len(data))
        flipped = bytes([data[at] ^ 1 << rng.randrange(8)])
        new = rng.choice([flipped] * 5 + [b"", data[at : at + 1] * 2, rng.randbytes(1)])
        return data[:at] + new + data[at + 1 :]

    def record(target: str = "", value: str = "") -> Log:
        def edits(prefix: str) -> dict[str, Edit]:
            return {value: mutate} if prefix == target else {}

        elder = Stream([EVENT] * 2, final=False, id=b"e" * 16, edits=edits("ancestor1."))
        main = Stream([GONE, EVENT], parent=elder.as_parent(), edits=edits(""))
        annex = main.annex(erasure(main.id, 0, 0), erasure(main.id, 5, 9), edits=edits("annex."))
        return Log({"": main, "annex.": annex, "ancestor1.": elder}, size=11)

    members = record().members()
    while True:
        yield mutate(pack(members, deflate=rng.random() < 0.5, descriptor=b"PK\7\x08"))
        yield pack(made.changed(rng.choice(list(members)[1:]), mutate, members))
        for _ in range(2):
            value = rng.choice(["charter", "event 0", "event 1", "seal 0", "seal 1"])
            yield made.zipped(record(rng.choice(["", "annex.", "ancestor1."]), value))


class Verifiers(unittest.TestCase):
    def setUp(self) -> None:
        self.assertTrue(GLASSBOX.is_file(), f"no {GLASSBOX}: `make build`, or set GLASSBOX_BINARY")

    def test_the_published_vectors_are_what_the_writer_makes(self) -> None:
        paths = [FOLDER / "index.json", *FOLDER.glob("*/*")]
        published = {path.relative_to(FOLDER).as_posix(): path.read_bytes() for path in paths}
        fresh = made.files()
        stale = [name for name in published | fresh if published.get(name) != fresh.get(name)]
        self.assertEqual(stale, [], "run make_vectors.py")

    def test_the_worked_hashes_are_those_of_the_plain_vector(self) -> None:
        seal = SESSION.seals[1]
        values = [
            SESSION.heads[0],
            SESSION.details[0][5:],
            SESSION.headers[0][67:99],
            SESSION.heads[1],
            leaf(seal)[33:],
            leaf(seal)[1:33],
            LOG.root(1, 2),
            LOG.root(0, 2),
            SESSION.annex().id,
        ]
        printed = re.findall(r"`([0-9a-f]{32,})`", (FOLDER / "README.md").read_text("utf-8"))
        self.assertEqual(printed, [value.hex() for value in values])

    def test_both_give_each_vectors_verdict(self) -> None:
        vectors = json.loads((FOLDER / "index.json").read_bytes())["vectors"]
        fields = "bundle", "key", "receipt"
        calls = [call(*(FOLDER / vector[f] for f in fields if f in vector)) for vector in vectors]
        for vector, (ours, theirs) in zip(vectors, both(calls), strict=True):
            with self.subTest(vector["name"]):
                self.assertEqual(ours.exit, vector["exit"], ours.text)
                self.assertEqual(theirs.exit, ours.exit, theirs.text)
                self.assertRegex(ours.text, r"\A[ -~\n]+\Z")
                if ours.exit == 1:
                    self.assertIn(f"  at {vector['at']}: ", ours.text)
                elif ours.exit != 2:
                    wanted = [vector["events"], vector["erased"], vector["withheld"]]
                    self.assertEqual((counts(ours), counts(theirs)), (wanted, wanted))

    def test_both_give_each_samples_verdict(self) -> None:
        exits = {"intact": (0, 0), "erased": (0, 1), "descent": (0, 1)}
        exits |= {"withheld": (3, 3), "cut": (3, 1), "altered": (1, 1)}
        for name, wanted in exits.items():
            files = SAMPLES / f"{name}.zip", SAMPLES / "host.pub"
            answers = both([call(*files), call(*files, SAMPLES / "intact.receipt")])
            for code, (ours, theirs) in zip(wanted, answers, strict=True):
                with self.subTest(name):
                    self.assertEqual((ours.exit, theirs.exit), (code, code))
                    self.assertEqual(counts(ours), counts(theirs))

    def test_both_keep_the_limits(self) -> None:
        """These bundles are too large to publish."""

        def kinds(count: int) -> Stream:
            return Stream([Event(b"k%d" % n) for n in range(count)])

        def note(size: int) -> Log:
            return replace(LOG, edit_text=add(b"x" * (size - len(LOG.checkpoint) - 1) + b"\n"))

        elders = [made.elder()]
        while len(elders) < 256:
            elders.insert(0, made.elder(parent=elders[0]))
        largest = Event(detail=bytes(8 << 20))
        bomb = pack(Log({"": Stream([largest] * 10)}).members(), deflate=True, level=6)
        annexed = made.annexed(SESSION).members()
        comment = {f"entry {n}": lambda e: put(32, b"\xff\xff")(e) + bytes(65535) for n in annexed}
        ranges = made.annexed(SESSION, *[erasure(SESSION.id, *range(28))] * (2**20 // 14 + 1))
        cases: list[tuple[made.Source, int, str]] = [
            (kinds(4096), 0, ""),
            (kinds(4097), 1, "too many kinds"),
            (note(128 << 10), 0, ""),
            (note((128 << 10) + 1), 1, "checkpoint: it is too long"),
            (Stream([largest]), 0, ""),
            (Stream([Event(detail=largest.detail + b"x")]), 1, "or is too long"),
            (made.family(*elders[1:]), 0, ""),
            (made.family(*elders), 1, "ancestor256"),
            (bomb, 1, "expands past the limit"),
            (pack(annexed, edits=dict(comment)), 1, "directory is over the limit"),
            (ranges, 1, "too many erased ranges"),
        ]
        answers = both_on([made.zipped(source) for source, _, _ in cases])
        for n, ((_, code, why), (ours, theirs)) in enumerate(zip(cases, answers, strict=True)):
            with self.subTest(case=n):
                self.assertEqual((ours.exit, theirs.exit), (code, code), ours.text + theirs.text)
                self.assertIn(why, ours.text)

    def test_both_agree_on_mutated_bundles(self) -> None:
        answers = both_on(list(islice(mutants(seed=1), 300)))
        for n, (ours, theirs) in enumerate(answers):
            with self.subTest(mutant=n):
                self.assertEqual(ours.exit, theirs.exit, ours.text + theirs.text)
                self.assertEqual(counts(ours), counts(theirs))
        exits = Counter(ours.exit for ours, _ in answers)
        self.assertGreater(min(exits[0], exits[1]), 20, "too few mutants of one verdict")

    def test_both_accept_the_bundle_of_a_real_session(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            bundle, key = Path(folder, "job.zip"), Path(folder, "host.pub")
            own = "env", f"GLASSBOX_DATA={folder}/data", f"XDG_STATE_HOME={folder}/state", GLASSBOX
            job = "--runtime", "qemu-emulated", "--bundle", bundle, "--", "sh", "-c", "echo a >/x"
            ran = run(*own, "run", *job, timeout=900)  # It may have to build the template.
            self.assertEqual(ran.exit, 0, ran.text)
            key.write_text(run(*own, "pubkey").text)
            [(ours, theirs)] = both([call(bundle, key)])
        self.assertEqual((ours.exit, theirs.exit), (0, 0), ours.text + theirs.text)
        self.assertEqual(counts(ours), counts(theirs))
        self.assertGreater(counts(ours)[0], 3)

    def test_the_file_runs_as_a_script(self) -> None:
        script, key = glassbox_verify.__file__, SAMPLES / "host.pub"
        for flags, bundle, code, says in [
            ("-I", "withheld.zip", 3, "Not checked:\n  - witnesses' cosignatures"),
            ("-I", "altered.zip", 1, "at event 2: "),
            ("-I", "absent.zip", 2, "No such file"),
            ("-IS", "intact.zip", 2, "pip install cryptography"),
        ]:
            answer = run(sys.executable, flags, script, *call(SAMPLES / bundle, key))
            self.assertEqual(answer.exit, code, answer.text)
            self.assertIn(says, answer.text)
