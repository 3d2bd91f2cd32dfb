"""Builds every kernel once per instruction set. The metadata is in pyproject.toml."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Errors
from setuptools import Extension, setup

BUILD = Path("build")
HEADER = Path("fastclf/_core/simd.h")
# Cython's memoryview code, compiled once instead of into every variant of every kernel.
RUNTIME = "fastclf._core._cython"

# `supports_avx2` and `supports_avx512` in the header test for exactly these features.
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni"]
# Without contraction, a * b + c rounds alike on every CPU unless a kernel asks for `fma`.
GNU = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
# See .ci/sanitize.
SANITIZE = bool(os.environ.get("FASTCLF_SANITIZE"))
CHECKS = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * SANITIZE
COMMON = [] if os.name == "nt" else GNU + CHECKS

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": False,
    "initializedcheck": SANITIZE,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
}


def instruction_sets():
    """Compiler flags by variant. FASTCLF_BUILD_ISA picks a few, to shorten a rebuild."""
    variants = {"baseline": COMMON}
    if sysconfig.get_platform().endswith("x86_64"):
        variants |= {"avx2": COMMON + AVX2, "avx512": COMMON + AVX512}
    wanted = os.environ.get("FASTCLF_BUILD_ISA")
    return {isa: variants[isa] for isa in wanted.split(",")} if wanted else variants


def variant(kernel, isa, flags):
    """`kernel` as the module `<name>_<isa>`."""
    c_file = Path(kernel.sources[0])
    # setuptools names an object file after its source, so each variant needs its own.
    stub = c_file.with_name(f"{c_file.stem}_{isa}.c")
    if not stub.exists():
        stub.write_text(f'#include "{c_file.name}"\n')
    return Extension(
        f"{kernel.name}_{isa}",
        [stub.as_posix()],
        depends=[c_file.as_posix(), HEADER.as_posix()],
        include_dirs=[HEADER.parent.as_posix()],
        define_macros=[(f"PyInit_{c_file.stem}", f"PyInit_{stub.stem}")],
        extra_compile_args=flags,
        extra_link_args=CHECKS,
    )


def extensions():
    sources = sorted(Path("fastclf").rglob("*.pyx"))
    kernels = [Extension(".".join(s.with_suffix("").parts), [s.as_posix()]) for s in sources]
    (BUILD / "cython/fastclf/_core").mkdir(parents=True, exist_ok=True)
    Errors.LEVEL = 2  # Cython accepts the overloads in simd.pxd, but remarks on each at level 1.
    runtime, *kernels = cythonize(
        [Extension(RUNTIME, [], extra_compile_args=COMMON, extra_link_args=CHECKS), *kernels],
        build_dir=(BUILD / "cython").as_posix(),
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=RUNTIME,
    )
    variants = instruction_sets().items()
    return [runtime, *(variant(k, isa, flags) for k in kernels for isa, flags in variants)]


setup(ext_modules=extensions(), options={"build_ext": {"parallel": os.cpu_count()}})
