import base64
import json
import threading
import urllib.error
import urllib.request

from browser import browser_page
from provider import Reply
from rig import free_port, until


def fetch(url, **headers):
    """The status and the body, or None while nothing listens."""
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except OSError:
        return None


def start_flower(cluster, **options):
    url = f"http://127.0.0.1:{(port := free_port())}"
    cluster.start("flower", "--port", port, **options)
    until(lambda: fetch(f"{url}/healthcheck"))
    return url


def test_flower_shows_true_states_and_terminating_cancels(fresh):
    replies = {
        "secret good": None,
        "secret bad": Reply(status=400),
        "secret slow": Reply("Slow", hold=threading.Event()),
    }
    fresh.provider.script = lambda call: replies[call.prompt]
    fresh.worker()
    url = start_flower(fresh)
    until(lambda: "true" in fetch(f"{url}/api/workers?status=1")[1])
    batch = fresh.agent().submit(list(replies))
    good, bad, slow = (result.job_id for result in batch.results(wait=False))

    def states():
        return {job: task["state"] for job, task in json.loads(fetch(f"{url}/api/tasks")[1]).items()}

    until(lambda: states() == {good: "SUCCESS", bad: "FAILURE", slow: "STARTED"})
    with browser_page() as page:
        page.goto(f"{url}/tasks")
        for row, (job, state) in enumerate({good: "SUCCESS", bad: "FAILURE", slow: "STARTED"}.items(), 1):
            line = page.locator("tr", has=page.locator(f'a[href*="{job}"]')).inner_text()
            assert state in line and f"'row': {row}, 'strategy': 'direct'" in line
        assert "secret" not in page.content()
        page.goto(f"{url}/task/{slow}")
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Terminate").first.click()
        assert [result.status for result in batch.results(timeout=30)] == ["completed", "failed", "cancelled"]
    assert until(lambda: states()[slow] == "REVOKED" and not fresh.provider.in_flight)
    assert 'le="3600.0"' in fetch(f"{url}/metrics")[1]
    assert fetch(f"{url}/api/tasks", Origin="http://elsewhere.test")[0] == fetch(url, Host="elsewhere.test")[0] == 403


def test_another_address_needs_a_login(fresh):
    assert "STEPMILL_FLOWER_AUTH" in fresh.cli("flower", "--address", "0.0.0.0", status=2).stderr
    url = start_flower(fresh, env={"STEPMILL_FLOWER_AUTH": "admin:long,password"})
    login = "Basic " + base64.b64encode(b"admin:long,password").decode()
    assert (fetch(f"{url}/tasks")[0], fetch(f"{url}/tasks", Authorization=login)[0]) == (401, 200)
