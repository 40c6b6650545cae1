"""Workers that read a settings file, as users give tables such as [kinds] and [scenarios]."""

from stream_app.local.worker import Worker


def start_both(workers, settings, toml):
    (config := workers.directory / "settings.toml").write_text(toml)
    both = [Worker(role, settings, workers.directory / f"{role}.log") for role in ("learn", "serve")]
    for worker in both:
        worker.environment["STREAM_APP_CONFIG"] = str(config)
        workers.started.append(worker)
        worker.start(wait=False)
    return [worker.wait_until_ready() for worker in both]
