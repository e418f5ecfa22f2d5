"""Input beyond the real limits is rejected in a subprocess with limited memory and CPU time."""

import gzip
import json
import subprocess
import sys
import zipfile

import pytest

from tests.io.files import Panel, format_delimited, format_vcf

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")

SUBPROCESS_SCRIPT = """
import json, resource, sys, psutil, gpviz
gpviz.load("small.csv")
max_bytes = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
for name, arguments in json.loads(sys.argv[1]).items():
    try:
        print(name, json.dumps({"code": "loaded", "n_lines": gpviz.load(**arguments).n_lines}), flush=True)
    except gpviz.InputError as error:
        print(name, json.dumps({"code": error.code, **error.fields}, default=str), flush=True)
"""

# By file name: the role of the file, and the expected error code and fields.
CASES = {
    "bomb.csv.gz": ("genotypes", {"code": "content_too_large", "file_name": "bomb.csv.gz"}),
    "one-row.csv.gz": ("genotypes", {"code": "row_too_long", "max_bytes": 200 * 10**6}),
    "bomb.zip": ("genotypes", {"code": "content_too_large", "file_name": "bomb.zip"}),
    "wide.csv.gz": ("genotypes", {"code": "too_many_markers", "max_count": 20_000_000}),
    "samples.vcf": ("genotypes", {"code": "too_many_lines", "max_count": 200_000}),
    "markers.vcf": ("genotypes", {"code": "too_many_markers", "max_count": 20_000_000}),
    "lines.bed": ("genotypes", {"code": "too_many_lines", "max_count": 200_000}),
    "markers.bed": ("genotypes", {"code": "too_many_markers", "max_count": 20_000_000}),
    "memory.bed": ("genotypes", {"code": "insufficient_memory"}),
    "memory.vcf": ("genotypes", {"code": "insufficient_memory"}),
    "memory.csv": ("genotypes", {"code": "insufficient_memory"}),
    "unpacked.csv": ("genotypes", {"code": "content_too_large", "max_bytes": 200 * 10**9}),
    "traits.csv": ("phenotypes", {"code": "content_too_large", "max_bytes": 500 * 10**6}),
    "memory-traits.csv": ("phenotypes", {"code": "insufficient_memory"}),
}


def write_files(directory):
    def write_sparse_file(name, prefix, byte_count):
        """Write `prefix` and extend the file with zeros, which a reader that continues would reject as binary."""
        with (directory / name).open("wb") as file:
            file.write(prefix if isinstance(prefix, bytes) else prefix.encode())
            file.truncate(byte_count)

    def write_gzip_file(name, prefix, chunk, repeat_count):
        (directory / name).write_bytes(gzip.compress(prefix) + gzip.compress(chunk) * repeat_count)

    def write_plink_set(stem, n_lines, n_markers):
        write_sparse_file(f"{stem}.bed", b"\x6c\x1b\x01", 3 + n_markers * ((n_lines + 3) // 4))
        (directory / f"{stem}.fam").write_text("".join(f"0 L{i} 0 0 0 -9\n" for i in range(n_lines)))
        write_gzip_file(
            f"{stem}.bim.gz", b"", "".join(f"1 m{j} 0 {j} A G\n" for j in range(50_000)).encode(), n_markers // 50_000
        )

    (directory / "small.csv").write_text(format_delimited(Panel().to_line_rows()))
    write_gzip_file("bomb.csv.gz", b"line,snp1\n", (b"a" * 9997 + b",0\n") * 1000, 1000)
    write_gzip_file("one-row.csv.gz", b"line", b"a" * 10**7, 1000)
    write_gzip_file("wide.csv.gz", b"line", b",m" * 10**6, 21)
    with zipfile.ZipFile(directory / "bomb.zip", "w") as archive:
        archive.writestr("x.csv", "line,snp1\n")
        archive.infolist()[0].file_size = 19 * 10**8
    (directory / "samples.vcf").write_text(format_vcf([], range(200_001)))
    write_sparse_file(
        "markers.vcf",
        format_vcf(["1 5 . A G . . . GT 0/1 1/1"], "ab") + "1\t5\t.\tA\tG\t.\t.\t.\tGT\t0/1\t1/1\n" * 200_000,
        2 * 10**9,
    )
    write_sparse_file("memory.vcf", format_vcf([f"1 5 . A G . . . GT{' 0/1' * 5000}"] * 300, range(5000)), 10**10)
    rows = ",".join(["line", *(f"snp{j}" for j in range(10_000))]) + f"\nL{',1' * 10_000}" * 300
    write_sparse_file("memory.csv", rows, 3 * 10**9)
    write_sparse_file("unpacked.csv", rows, 201 * 10**9)
    write_sparse_file("traits.csv", "line,y\n" + "007,1.5\n" * 700_000, 501 * 10**6)
    write_sparse_file("memory-traits.csv", "line,y\n" + "007,1.5\n" * 700_000, 400 * 10**6)
    write_plink_set("lines", 200_001, 50_000)
    write_plink_set("markers", 4, 20_050_000)
    write_plink_set("memory", 20_000, 100_000)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    write_files(directory := tmp_path_factory.mktemp("limits"))
    arguments_by_name = {name: {"genotypes": "small.csv", role: name} for name, (role, _) in CASES.items()}
    process = subprocess.run(
        [sys.executable, "-c", SUBPROCESS_SCRIPT, json.dumps(arguments_by_name)],
        cwd=directory,
        capture_output=True,
        text=True,
    )
    for path in directory.iterdir():
        path.unlink()
    return dict(line.split(" ", 1) for line in process.stdout.splitlines()), process.stderr


@pytest.mark.parametrize("name", CASES)
def test_oversized_input_is_rejected_within_resource_limits(outcomes, name):
    outcome_by_name, stderr = outcomes
    assert name in outcome_by_name, stderr
    assert CASES[name][1].items() <= json.loads(outcome_by_name[name]).items()
