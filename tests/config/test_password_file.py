import pickle
from contextlib import closing

import pytest

from reconciler import logs
from reconciler.config import parse_config
from reconciler.core.errors import ConfigError, DatabaseError
from reconciler.plugins import open_database
from tests.stack.server import unique_name


def source_with(path, url="mysql://reader@127.0.0.1/shop", **more):
    source = {"url": url, "password_file": str(path), **more}
    return parse_config({"pipelines": {"shop": {"source": source, "warehouse": "sqlite:///dwh.db"}}}).pipelines["shop"]


def address_with(path, *url):
    return source_with(path, *url).source.address


@pytest.mark.parametrize("saved", [b"%b", b"%b\n", b"%b\r\n", b"\xef\xbb\xbf%b\r\n\r\n"])
def test_the_password_is_the_same_however_the_file_was_saved(tmp_path, saved):
    (tmp_path / "secret").write_bytes(saved % " pa$s wörd@".encode())
    assert address_with(tmp_path / "secret").password == " pa$s wörd@"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"\n", "on one line"),
        (b"user=me\npassword=hunter2", "on one line"),
        ("hunter2".encode("utf-16"), "not UTF-8"),
        (b"hunter2" * 10_000, "larger than 64 KiB"),
    ],
    ids=["absent", "empty", "two lines", "utf-16", "large"],
)
def test_a_file_that_holds_no_password_is_refused_and_not_quoted(tmp_path, content, message):
    if content:
        (tmp_path / "secret").write_bytes(content)
    with pytest.raises(ConfigError, match=f"source.password_file: .*{message}") as refusal:
        source_with(tmp_path / "secret")
    assert "hunter2" not in str(refusal.value)


def test_password_and_password_file_exclude_each_other(tmp_path):
    (tmp_path / "secret").write_text("one-of-two")
    with pytest.raises(ConfigError, match="keep one"):
        source_with(tmp_path / "secret", password="two-of-two")


def test_a_new_password_is_used_hidden_and_kept_while_the_file_is_away(tmp_path):
    (path := tmp_path / "secret").write_text("first-in-file")
    pipeline = source_with(path)
    assert pipeline.source.address.password == "first-in-file"
    path.write_text("second-in-file")
    assert pipeline.source.address.password == "second-in-file"
    assert logs.scrub("first-in-file second-in-file") == "*** ***"
    assert "in-file" not in f"{pipeline!r} {pipeline.source.address!r} {pipeline.source.address}"
    assert pipeline == source_with(path)
    path.unlink()
    assert pickle.loads(pickle.dumps(pipeline.source.address)).password == "second-in-file"


@pytest.mark.parametrize(
    ("server", "create", "change"),
    [
        ("mysql", "CREATE USER {} IDENTIFIED BY '{}'", "ALTER USER {} IDENTIFIED BY '{}'"),
        ("postgres", "CREATE USER {} PASSWORD '{}'", "ALTER USER {} PASSWORD '{}'"),
    ],
    ids=["mysql", "postgres"],
)
@pytest.mark.stack
def test_an_open_connector_logs_in_with_the_rotated_password(request, tmp_path, server, create, change):
    admin, user, path = request.getfixturevalue(server), unique_name("user"), tmp_path / "secret"
    admin.execute(create.format(user, "before-rotation"))
    path.write_text("before-rotation\n")
    url = f"{admin.scheme}://{user}@{admin.host}:{admin.port}/{admin.name if server == 'postgres' else ''}"
    with closing(open_database(address_with(path, url))) as database:
        schemas = database.schemas()
        admin.execute(change.format(user, "after-rotation"))
        database.close()
        with pytest.raises(DatabaseError, match="check the user and the password"):
            database.schemas()
        path.write_text("after-rotation\n")
        assert database.schemas() == schemas
