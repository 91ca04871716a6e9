"""Run a study's jobs on this machine: one at a time on each GPU, carrying on if a job fails."""

import contextlib
import logging
import os
import time
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

from selfpretrain.config.scripts import stage_of
from selfpretrain.errors import InputError, RunError
from selfpretrain.studies.entries import best_runs
from selfpretrain.studies.expansion import Cell, Trial
from selfpretrain.studies.jobs import Job
from selfpretrain.training.runs.stopping import stopped_by_sigterm
from selfpretrain.training.runs.worker import Worker

log = logging.getLogger(__name__)


def visible_gpus() -> list[str]:
    """Return the GPUs that this process may use, as CUDA_VISIBLE_DEVICES would name them."""
    import torch

    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


def worker_environments(gpus: list[str], workers: int | None) -> list[dict[str, str]]:
    """Return each worker's environment variables. By default each GPU has a worker, and they share the cores evenly."""
    count = workers or len(gpus) or 1
    cores = int(os.environ.get("OMP_NUM_THREADS") or 0) or os.cpu_count() or 1
    threads = {"OMP_NUM_THREADS": str(max(1, cores // count))} if count > 1 else {}
    return [threads | ({"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {}) for index in range(count)]


def attempt(worker: Worker, job: Job, logs: Path) -> tuple[float, Exception | None]:
    """Run a job. Return the seconds that it took, and its error if it failed."""
    started = time.monotonic()
    try:
        worker.run(job.script, *job.argv, log=logs / f"{job.name}.log")
    except (InputError, RunError) as error:
        return 0, error
    return time.monotonic() - started, None


def run_jobs(jobs: list[Job], environments: list[dict[str, str]], logs: Path) -> dict[str, Exception]:
    """Run the unfinished jobs, and return the errors by job name. A job whose pretraining failed is not tried."""
    waiting = [job for job in jobs if not job.finished]
    done = {job.name for job in jobs} - {job.name for job in waiting}
    failures: dict[str, Exception] = {}
    running: dict[Future[tuple[float, Exception | None]], tuple[Job, Worker]] = {}
    log.info("%s jobs, %s finished already. Logs are in %s", f"{len(jobs):,}", f"{len(done):,}", logs)
    logs.mkdir(parents=True, exist_ok=True)
    # On the way out the workers are stopped first, so that their runs save, and the threads can end.
    with stopped_by_sigterm(), ThreadPoolExecutor(len(environments)) as threads, contextlib.ExitStack() as workers:
        idle = [workers.enter_context(Worker(environment, jobs[0].scripts)) for environment in environments]
        while True:
            ready = [job for job in waiting if not job.depends_on or job.depends_on in done]
            for job in ready[: len(idle)]:
                waiting.remove(job)
                log.info("started %s", job.name)
                worker = idle.pop()
                running[threads.submit(attempt, worker, job, logs)] = (job, worker)
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, worker = running.pop(future)
                seconds, error = future.result()
                idle.append(worker)
                if error:
                    failures[job.name] = error
                    log.error("FAILED %s: %s", job.name, error)
                    if isinstance(error, RunError):
                        worker.stop()  # a fresh process holds no memory of the failed run
                else:
                    done.add(job.name)
                    log.info("[%s/%s] finished %s in %.0f s", len(done), len(jobs), job.name, seconds)
    if waiting:
        log.error("%s jobs were not tried, as their pretraining failed.", len(waiting))
    return failures


def run_study(
    cells: list[Cell], jobs: list[Job], environments: list[dict[str, str]], logs: Path
) -> dict[str, Exception]:
    """Run the pretraining and each cell's search, and then the other seeds with the hyperparameters that won."""
    pretraining = [job for job in jobs if stage_of(job.script) == "pretrain"]

    def jobs_of(trials: Iterable[Trial]) -> list[Job]:
        links = {trial.link for trial in trials}
        return [job for job in jobs if str(job.link) in links]

    search = jobs_of(trial for cell in cells for trial in cell.trials if trial.searches)
    failures = run_jobs(pretraining + search, environments, logs)
    others = jobs_of(trial for cell in cells for trial in best_runs(cell).needed if not trial.searches)
    if others := [job for job in others if job.name not in failures]:
        failures |= run_jobs([job for job in pretraining if job.finished] + others, environments, logs)
    return failures
