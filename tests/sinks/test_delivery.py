import asyncio
import gc
import weakref

from otelmetrics.health import REGISTRY
from otelmetrics.sinks.delivery import SetAside, deliver


def sample(name, sink):
    return REGISTRY.get_sample_value(f"otelmetrics_{name}", {"sink": sink})


async def test_an_outage_is_retried_counted_and_logged_once_without_secrets(caplog):
    lags = []

    async def attempt():
        lags.append(sample("sink_lag_seconds", "flaky"))
        if len(lags) < 4:
            raise OSError("no route to https://user:hunter2@host/hook/hunter2?key=hunter2\n\x1b[2J")
        return "done"

    assert await deliver("flaky", attempt) == "done"

    assert lags == sorted(set(lags))
    assert (sample("sink_failures_total", "flaky"), sample("sink_lag_seconds", "flaky")) == (3, 0)
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "OSError 'no route to https://..." in warning
    assert "hunter2" not in warning and warning.isprintable()


async def test_a_failed_attempt_gives_up_its_batch_before_the_next(request):
    gc.disable()
    request.addfinalizer(gc.enable)
    batches, held = [], []

    def attempt():
        held.append(sum(batch() is not None for batch in batches))
        batch = {"span"}
        batches.append(weakref.ref(batch))
        if len(batches) < 4:
            error = OSError("down")  # as in urllib3, the frame holds the error, whose traceback holds the frame
            raise error

    await deliver("leaky", lambda: asyncio.to_thread(attempt))

    assert held == [0, 0, 0, 0]


async def test_cancelling_ends_the_retries_and_the_lag():
    task = asyncio.create_task(deliver("stuck", asyncio.Event().wait))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and sample("sink_lag_seconds", "stuck") == 0


def test_records_set_aside_are_named_counted_and_kept_within_a_bound(tmp_path, caplog):
    set_aside = SetAside(tmp_path / "aside", max_bytes=250)
    for n in range(5):
        set_aside("bounded", f"../record {n}", "too large", bytes([n]) * 100)

    assert [file.read_bytes()[0] for file in sorted((tmp_path / "aside").iterdir())] == [3, 4]
    assert sample("set_aside_total", "bounded") == 5
    assert "../record 0" in caplog.text and "too large" in caplog.text


def test_a_record_that_cannot_be_kept_is_still_counted(tmp_path, caplog):
    (tmp_path / "file").touch()
    for folder in (None, tmp_path / "file"):
        SetAside(folder)("unkept", "record", "too large", b"x")
    assert sample("set_aside_total", "unkept") == caplog.text.count("not kept") == 2
