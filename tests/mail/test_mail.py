import json
import re
import subprocess
import sys

import pytest

from reconciler.core.errors import ConfigError, DatabaseError, UnavailableError
from reconciler.core.gaps import Gap
from reconciler.core.versions import iso
from reconciler.durations import now_us
from reconciler.runtime.recorder import recording
from reconciler.status.types import PipelineVitals, TableStatus
from reconciler.web.server import serve
from tests.cli.invoking import reconciler
from tests.history.recorded import Watched, clean, diverged, settings
from tests.mail.inbox import PASSWORD, Inbox, mail_to
from tests.stack.waiting import free_port, wait_for

EIGHT = "2026-03-01T08:00:00Z"
pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS", "ignore:Session.login_data")


@pytest.fixture
def inbox():
    with Inbox().open() as opened:
        yield opened


def days(inbox):
    return [subject[5:10] for subject in inbox.subjects()]


def test_the_mail_has_the_worst_first_new_tables_apart_and_what_changed(tmp_path, inbox):
    yesterday = [diverged("shop.orders", 5), diverged("shop.carts", 2), clean("shop.users"), clean("shop.old")]
    daemon = Watched(tmp_path, *yesterday, mail=mail_to(inbox.url))
    daemon.at(EIGHT)
    daemon.statuses = [diverged("shop.orders", 50, swept_at="2026-03-01T12:00:00Z")]
    daemon.at("2026-03-01T12:00:00Z")
    daemon.statuses = [
        clean("shop.carts"),
        clean("shop.coupons", muted=4),
        clean("shop.gifts", new=True),
        clean("shop.notes", gaps=[Gap("missing_column", "dwh.notes has no column body")]),
        TableStatus(table="shop.items", error="the warehouse has no table items"),
        diverged("shop.orders", 3, swept_at="2026-03-02T06:00:00Z", source_rows=1000, warehouse_rows=997),
        diverged("shop.refunds", 900, new=True),
        diverged("shop.users", 20),
    ]
    daemon.at("2026-03-02T08:00:00Z")
    assert inbox.subjects()[-1] == "2026-03-02: 2 tables diverged, 1 new table diverged, 2 tables not fully checked"
    in_order = [
        *("shop.users", "2%", "+20", "shop.orders", "0.3%", "-2", "new tables", "shop.refunds", "90%", "no record"),
        *("could not be fully checked", "shop.items", "the warehouse has no table items"),
        *("shop.notes", "gap missing_column: dwh.notes has no column body", "muted, and still wrong", "shop.coupons"),
        *("new tables that are in sync", "shop.gifts"),
        *("no longer watched", "shop.old", "cleared since yesterday", "shop.carts", "had 2 findings"),
        *("2 of 8 tables", "4 findings", "reconciler stuck shop.users", "2026-03-02 08:00 UTC"),
    ]
    for kind in ("plain", "html"):
        assert re.search(".*?".join(map(re.escape, in_order)), inbox.body(kind), re.DOTALL | re.IGNORECASE)
        assert "1,000 rows in the source, 997 in the warehouse" in inbox.body(kind)
    assert "Sample keys: [7] [9]" in inbox.body()


def test_a_restart_neither_repeats_nor_skips_a_day(tmp_path, inbox):
    daemon = Watched(tmp_path, clean("shop.orders"), mail=mail_to(inbox.url))
    for moment, sent in [
        ("03-01T07:59", []),
        ("03-01T08:00", ["03-01"]),
        ("03-01T08:01", ["03-01"]),
        ("03-02T15:00", ["03-01", "03-02"]),
        ("03-04T01:00", ["03-01", "03-02", "03-03"]),
        ("03-04T08:00", ["03-01", "03-02", "03-03", "03-04"]),
    ]:
        daemon.restart()
        daemon.at(f"2026-{moment}:00Z")
        assert days(inbox) == sent
    assert inbox.subjects()[0] == "2026-03-01: no findings in 1 table"


@pytest.mark.parametrize(
    ("day", "hours"), [("03-29", ("01:29", "01:30", "03:00")), ("10-25", ("00:29", "00:30", "01:30"))]
)
def test_a_time_that_the_clocks_skip_or_repeat_sends_one_mail(tmp_path, inbox, day, hours):
    daemon = Watched(tmp_path, clean("shop.orders"), mail=mail_to(inbox.url, at="2:30", timezone="Europe/Berlin"))
    for hour, sent in zip(hours, ([], [day], [day]), strict=True):
        daemon.at(f"2026-{day}T{hour}:00Z")
        assert days(inbox) == sent


def test_workers_send_one_mail_between_them_and_another_daemon_sends_its_own(tmp_path, inbox):
    shared = {"mail": mail_to(inbox.url), "history": f"sqlite:///{tmp_path}/shared.db"}
    first, second = (Watched(tmp_path / name, clean("shop.orders"), **shared) for name in "ab")
    second.leads = False
    second.at(EIGHT)
    assert days(inbox) == []
    first.at(EIGHT)
    second.leads = True
    second.at("2026-03-01T09:00:00Z")
    assert days(inbox) == ["03-01"]

    pipelines = {"crm": {"source": "sqlite:///a.db", "warehouse": "sqlite:///b.db"}}
    Watched(tmp_path / "c", clean("crm.leads"), pipelines=pipelines, **shared).at("2026-03-01T09:00:00Z")
    assert days(inbox) == ["03-01", "03-01"]


def test_the_mail_waits_for_catching_up_and_then_does_not_say_all_clear(tmp_path, inbox):
    behind = clean("shop.orders", judging=False, not_judging_because="catching up")
    daemon = Watched(tmp_path, behind, mail=mail_to(inbox.url))
    daemon.at(EIGHT)
    assert inbox.messages == []
    daemon.at("2026-03-01T08:10:00Z")
    assert inbox.subjects() == ["2026-03-01: 1 table not fully checked"]
    assert "not judging: catching up" in inbox.body()


def test_a_pipeline_without_tables_is_not_all_clear(tmp_path, inbox):
    daemon = Watched(tmp_path, mail=mail_to(inbox.url))
    daemon.pipelines = {"shop": PipelineVitals(errors=["the source refused the login"])}
    daemon.at(EIGHT)
    assert inbox.subjects() == ["2026-03-01: no table was checked"]
    assert "shop: the source refused the login" in inbox.body()


def test_the_mail_goes_out_once_while_the_history_is_down(tmp_path, inbox):
    history = f"mysql://me@127.0.0.1:{free_port()}/ops"
    daemon = Watched(tmp_path, diverged("shop.orders", 3), mail=mail_to(inbox.url), history=history)
    for moment in (EIGHT, "2026-03-01T09:00:00Z"):
        daemon.restart()
        with pytest.raises(DatabaseError):
            daemon.at(moment)
    assert days(inbox) == ["03-01"]
    assert "The change since yesterday is not known" in inbox.body()


def test_a_mail_server_that_is_down_gets_the_mail_later(tmp_path):
    inbox = Inbox()
    daemon = Watched(tmp_path, clean("shop.orders"), mail=mail_to(inbox.url))
    with pytest.raises(UnavailableError, match="could not be sent through smtp://127"):
        daemon.at(EIGHT)
    with inbox.open():
        daemon.at("2026-03-01T08:01:00Z")
    assert days(inbox) == ["03-01"]


def test_one_wrong_recipient_is_logged_and_the_others_get_one_mail(tmp_path, inbox, caplog):
    daemon = Watched(tmp_path, clean("shop.orders"), mail=mail_to(inbox.url, to="nobody@example.com, a@example.com"))
    daemon.at(EIGHT)
    daemon.at("2026-03-01T08:01:00Z")
    assert days(inbox) == ["03-01"]
    assert "refused nobody@example.com" in caplog.text


@pytest.mark.parametrize(("security", "scheme"), [("starttls", "smtp"), ("tls", "smtps")])
def test_the_mail_is_sent_encrypted_to_a_server_that_is_verified(tmp_path, security, scheme):
    def send(password=PASSWORD, options=f"?ca_file={tmp_path}/ca.pem"):
        smtp = {"url": f"{scheme}://me@example.com@127.0.0.1:{inbox.port}{options}", "password": password}
        Watched(tmp_path, clean("shop.orders"), mail=mail_to(smtp)).at(EIGHT)

    with Inbox().open(security, tmp_path / "ca.pem") as inbox:
        with pytest.raises(UnavailableError, match=r"certificate.*ca_file"):
            send(options="")
        with pytest.raises(UnavailableError, match="535"):
            send(password="wrong")
        send()
    assert inbox.encrypted == [True]


def test_a_password_is_not_sent_to_a_server_without_starttls(tmp_path, inbox):
    daemon = Watched(tmp_path, clean("shop.orders"), mail=mail_to(f"smtp://me:s3cret@127.0.0.1:{inbox.port}"))
    with pytest.raises(UnavailableError, match=r"STARTTLS.*smtps://") as raised:
        daemon.at(EIGHT)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"smtp": "https://127.0.0.1"}, "is not a mail server"),
        ({"smtp": "smtp://127.0.0.1:port"}, "is not a mail server"),
        ({"smtp": "smtp://me@127.0.0.1"}, "no password"),
        ({"smtp": "smtp://127.0.0.1?startls=false"}, "starttls"),
        ({"smtp": "smtp://127.0.0.1?ca_file=absent.pem"}, "absent.pem cannot be read"),
        ({"to": "data"}, "mail.to: 'data' is not an address"),
        ({"from": "a@example.com\nBcc: b@example.com"}, "mail.from"),
    ],
)
def test_wrong_settings_are_refused_at_start(tmp_path, wrong, message):
    with pytest.raises(ConfigError, match=message):
        Watched(tmp_path, mail=mail_to("smtp://127.0.0.1") | wrong)


def test_names_keys_and_errors_stay_text(tmp_path, inbox):
    odd = diverged("shop.<img src=x>\r\nBcc: é", 1, sample_keys=[["<b>&\n"], ["k" * 5000]], error="<i>bad</i>")
    Watched(tmp_path, odd, mail=mail_to(inbox.url)).at(EIGHT)
    html = inbox.body("html")
    assert "shop.&lt;img src=x&gt;\\r\\nBcc: é" in html and "&lt;b&gt;&amp;\\n" in html and "&lt;i&gt;bad" in html
    assert "<img" not in html and "<i>" not in html and "k" * 200 not in html
    assert inbox.messages[0]["Bcc"] is None


def test_a_thousand_diverged_tables_fit_a_mail_that_readers_do_not_cut(tmp_path, inbox):
    statuses = [diverged(f"shop.table_{n}", n + 1, new=n % 2 == 0, silent=True) for n in range(1000)]
    Watched(tmp_path, *statuses, mail=mail_to(inbox.url)).at(EIGHT)
    assert len(inbox.body("html")) < 100_000
    assert "shop.table_999:" in inbox.body() and "and 475 more tables" in inbox.body()


def test_the_threads_record_and_mail(tmp_path, inbox):
    daemon = Watched(tmp_path, diverged("shop.orders", 3), mail=mail_to(inbox.url, at="00:00"))
    with recording(daemon, daemon.config):
        wait_for(lambda: inbox.messages and daemon.stored("daily"), "the mail and the daily entry")
    assert inbox.subjects()[0].endswith("1 table diverged")


@pytest.mark.slow
def test_the_command_previews_and_sends_what_the_daemon_knows_or_else_the_history(tmp_path, inbox):
    def mail(*arguments):
        command = [sys.executable, "-m", "reconciler", "mail", "-c", tmp_path / "config.yaml", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    more = {"mail": mail_to(inbox.url, at="00:00"), "listen": f"127.0.0.1:{free_port()}", "api_token": "t0ken"}
    (tmp_path / "config.yaml").write_text(json.dumps(settings(tmp_path, **more)))
    daemon = Watched(tmp_path, diverged("shop.orders", 3), **more)
    nothing = mail()
    assert nothing.returncode == 2 and "no daemon answers" in nothing.stderr

    with serve(daemon, daemon.config):
        assert "shop.orders: 0.3%, 3 missing" in mail("--out", tmp_path / "mail.html").stdout
        assert "<b>shop.orders</b>" in (tmp_path / "mail.html").read_text() and inbox.messages == []
        assert mail("--send").returncode == 0
    assert inbox.subjects()[0].endswith("1 table diverged")

    daemon.at(iso(now_us()))
    assert len(inbox.messages) == 2
    text = json.loads(mail("--json").stdout)["text"]
    assert "these are the history's last entries" in text and "shop.orders: 0.3%" in text


def test_a_preview_with_no_daemon_claims_no_change(tmp_path):
    more = {"listen": f"127.0.0.1:{free_port()}"}
    (tmp_path / "config.yaml").write_text(json.dumps(settings(tmp_path, **more)))
    Watched(tmp_path, diverged("shop.orders", 3), **more).at(iso(now_us() - 86_400 * 10**6))
    text = reconciler("mail", "-c", tmp_path / "config.yaml").out
    assert "Since yesterday: not known" in text and "no change" not in text


def test_muted_findings_are_not_an_all_clear(tmp_path, inbox):
    Watched(tmp_path, clean("shop.orders", muted=1), mail=mail_to(inbox.url)).at(EIGHT)
    assert inbox.subjects() == ["2026-03-01: no findings but muted ones in 1 table"]
    assert "#067647" not in inbox.body("html")
