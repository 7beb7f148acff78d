"""External programs, Java libraries and separate Python environments, installed once into a cache."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cdc-reconciler"
ENVIRONMENTS = Path(__file__).parent / "environments"
_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
# Debezium's POMs name other repositories. One of the same id here takes their place.
_CENTRAL_ONLY = "".join(
    f"<repository><id>{name}</id><url>file:///nonexistent</url></repository>" for name in ("confluent", "ossrh")
)
# The exact version that each conda-forge package is installed at. One that is not here is taken as it is asked for.
_CONDA_PINS = {
    "docker-compose": "5.5.1",
    "kubernetes-helm": "4.2.0",
    "maven": "3.9.16",
    "mongodb=8.0": "8.0.23",
    "mysql-server=8.4": "8.4.2",
    "mysql=5.7": "5.7.20",
    "openjdk=17": "17.0.18",
    "postgresql=17": "17.10",
    "seaweedfs": "4.18",
    "trino-server": "434",
}
# Programs whose conda-forge package has another name.
_PACKAGES = {"helm": "kubernetes-helm", "mvn": "maven"}
# Programs that conda-forge lacks, and the Debian package of each.
_DEBIAN = {
    "mariadbd": "mariadb-server-core",
    "mariadb-install-db": "mariadb-server-core",
    "pgbouncer": "pgbouncer",
    "promtool": "prometheus",
    "alertmanager": "prometheus-alertmanager",
    "amtool": "prometheus-alertmanager",
}
_DEBIAN_NAMES = {"alertmanager": "prometheus-alertmanager"}
_WITH_SBIN = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])


class Unavailable(unittest.SkipTest):
    """Something cannot be had on this machine. pytest reports it as a skip."""


def run(*command, **options):
    """Run a set-up command to its end. A failure carries what it printed."""
    done = subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", **options
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(done.args)} exited {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def cached(name, recipe, build, cache=CACHE):
    """The directory that `build(directory)` makes, built once for each `recipe` however many runs ask at once.

    Environments hold their own path and cannot be renamed into place, so a marker, written last, makes it atomic.
    """
    directory = cache / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:10]}"
    marker = Path(f"{directory}.complete")
    cache.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (marker.exists() and directory.exists()):
            marker.unlink(missing_ok=True)
            shutil.rmtree(directory, ignore_errors=True)
            build(directory)
            marker.touch()
    return directory


def conda(package, cache=CACHE):
    """The bin directory of an environment that holds one conda-forge package, such as "postgresql=17"."""
    name = re.match(r"[\w-]+", package)[0]
    if package in _CONDA_PINS:
        package = f"{name}=={_CONDA_PINS[package]}"

    def build(directory):
        if not shutil.which("micromamba"):
            raise Unavailable(f"{package} is not installed; put micromamba on PATH and the tests will fetch it")
        options = ["--yes", "--quiet", "--no-rc", "--override-channels", "--channel", "conda-forge"]
        # micromamba gives up on a package store that another of its processes holds for long.
        with open(cache / "micromamba.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run("micromamba", "create", *options, "--root-prefix", cache / "micromamba", "--prefix", directory, package)

    return cached(name, package, build, cache) / "bin"


def program(name, package=None):
    """The path of a program: from PATH, or else from conda-forge's `package`. Skips the test if neither has it."""
    if found := shutil.which(name) or shutil.which(_DEBIAN_NAMES.get(name, name), path=_WITH_SBIN):
        return Path(found)
    if name in _DEBIAN:
        raise Unavailable(f"{name} is not on PATH; install it (on Debian, apt-get install {_DEBIAN[name]})")
    package = package or _PACKAGES.get(name, name)
    try:
        path = conda(package) / name
    except RuntimeError as error:
        raise Unavailable(f"{name} is not on PATH and conda-forge did not supply it; install it. {error}") from error
    if not path.exists():
        raise Unavailable(f"{name} is neither on PATH nor in conda-forge's {package}; install it")
    return path


def environment(name):
    """The bin directory of a virtualenv of its own that holds exactly the packages of `environments/NAME.txt`."""
    pins = ENVIRONMENTS / f"{name}.txt"

    def build(directory):
        run(sys.executable, "-m", "venv", directory)
        run(directory / "bin/python", "-m", "pip", "install", "--quiet", "--no-deps", "--requirement", pins)

    return cached(f"venv-{name}", (pins.read_text(), sys.version, sys.base_prefix), build) / "bin"


def java():
    """Java 17 or later, which Kafka 4 and Debezium 3 need."""
    if found := shutil.which("java"):
        banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', banner)) and int(version[1]) >= 17:
            return Path(found)
    return conda("openjdk=17") / "java"


def jars(name, artifacts, without_groups=()):
    """A directory of the Maven `artifacts` (each "group:artifact:version") and all that they need to run."""
    exclusion = "<exclusion><groupId>{}</groupId><artifactId>*</artifactId></exclusion>"
    template = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    template += f"<exclusions>{''.join(map(exclusion.format, without_groups))}</exclusions></dependency>"
    dependencies = "".join(template.format(*artifact.split(":")) for artifact in artifacts)

    def build(directory):
        directory.mkdir()
        (directory / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>tests</groupId><artifactId>stack</artifactId>"
            f"<version>1</version><dependencies>{dependencies}</dependencies>"
            f"<repositories>{_CENTRAL_ONLY}</repositories></project>"
        )
        options = ["--batch-mode", "--quiet", "-DincludeScope=runtime", "-DoutputDirectory=lib"]
        settings = os.environ | {"JAVA_HOME": str(java().resolve().parents[1])}
        maven = program("mvn")
        # Maven 3.8 does not lock its local repository.
        with open(CACHE / "maven.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run(maven, *options, f"-Dmaven.repo.local={CACHE}/maven", _COPY_DEPENDENCIES, cwd=directory, env=settings)

    return cached(f"jars-{name}", dependencies, build) / "lib"
