"""TLS and passwords, right and wrong. The oracle looks for the passwords in every worker's log."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.faults.system import ROLES
from tests.faults.traffic import PATIENCE
from tests.harness import run_cli


def workers_use_tls_and_logins(system):
    replaced = list(system.workers)
    for role in ROLES:
        system.hire(role, tls=True)
    system.dismiss(*replaced)
    system.staff()
    status = _run(system, system.credentials.tls_settings(), "status", "--wait", "--json")
    assert json.loads(status.stdout)["ratings"] > 0, status.stderr
    for worker in system.workers:
        _read_pages(system, worker)


def credentials_are_wrong(system):
    credentials = system.credentials
    wrong_for_kafka = credentials.tls_settings(kafka_password=credentials.wrong_password)
    wrong_for_redis = credentials.tls_settings(redis_password=credentials.wrong_password)
    untrusting = credentials.tls_settings(trusting=False)

    refused = [system.launch("learn", **wrong) for wrong in (wrong_for_kafka, wrong_for_redis)]
    with ThreadPoolExecutor() as threads:
        causes = [
            (wrong_for_kafka, "refused the login"),
            (wrong_for_redis, "refused the login"),
            (untrusting, "certificate"),
        ]
        runs = [(threads.submit(_run, system, overrides, "status"), cause) for overrides, cause in causes]
    for run, cause in runs:
        assert run.result().returncode == 1
        assert cause in run.result().stderr, run.result().stderr

    for worker in refused:
        assert worker.wait(PATIENCE) == 1
        assert "refused the login" in worker.last_words, worker.log


def _run(system, overrides, *arguments):
    done = run_cli(*arguments, settings=system.settings.changed(**overrides), check=False)
    system.credentials.assert_absent_from(done.stdout + done.stderr)
    return done


def _read_pages(system, worker):
    assert worker.get("/metrics")[0] == 200
    for path in ("/health", "/metrics"):
        system.credentials.assert_absent_from(worker.get(path)[1])
