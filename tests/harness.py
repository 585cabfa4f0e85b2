"""What tests share: the command as a user runs it, and small ways into the logic."""

import base64
import contextlib
import http.server
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from fitmill import cli
from fitmill.core.errors import InputError
from fitmill.core.settings import FileSettings
from fitmill.events.cleaning import clean as clean_events
from fitmill.events.settings import EventsData
from fitmill.orchestration.daemons import Daemon
from fitmill.ratings import names
from fitmill.ratings.algorithms import BUILT_IN
from fitmill.ratings.cleaning import clean
from fitmill.ratings.settings import DataSettings
from fitmill.ratings.trial import Trial
from fitmill.reading.files import read_raw_table
from fitmill.reading.frames import read_frame
from fitmill.storage.workspace import Workspace

ROOT = Path(__file__).parent.parent
QUICK = [
    "--set",
    "model.algorithm=sgd",
    "--set",
    "model.factors=8",
    "--set",
    "model.learning_rate=0.06",
    "--set",
    "model.iterations=10",
    "--set",
    "ranking.enabled=false",
    "--set",
    "baselines=mean",
]
"""Settings of a ratings run with one small fit."""


def sets(**values):
    """`model__factors=2` as `--set model.factors=2`."""
    return [part for key, value in values.items() for part in ("--set", f"{key.replace('__', '.')}={value}")]


class Shell:
    """Runs `fitmill` in a folder, and ends whatever it started."""

    def __init__(self, root, env=None, command=(sys.executable, "-P", "-m", "fitmill")):
        root.mkdir(parents=True, exist_ok=True)
        self.root, self.env, self.command, self.started = root.resolve(), env or {}, list(command), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.terminate()
            process.communicate()
        for name in ("worker", "mlflow", "prefect"):
            self.daemon(name).stop()

    def start(self, *arguments, env=None, **options):
        streams = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "stdin": subprocess.DEVNULL,
        } | options
        command = [*self.command, *map(str, arguments)]
        self.started.append(
            subprocess.Popen(
                command, cwd=self.root, env=os.environ | self.env | (env or {}), text=True, **streams
            )
        )
        return self.started[-1]

    def run(self, *arguments, status=0, env=None):
        process = self.start(*arguments, env=env)
        out, err = process.communicate(timeout=900)
        self.started.remove(process)
        assert process.returncode == status, err
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def json(self, *arguments, env=None):
        return json.loads(self.run(*arguments, "--json", env=env).stdout)

    def refusal(self, *arguments):
        """The message of a user's mistake."""
        result = self.run(*arguments, status=2)
        assert result.stdout == ""
        return result.stderr.splitlines()[-1]

    def save(self, name, frame):
        frame.to_csv(self.root / name, index=False)
        return name

    def read(self, name):
        return pd.read_csv(
            self.root / name,
            dtype={"user": str, "item": str, "id": str},
            keep_default_na=False,
            na_values=[""],
        )

    def daemon(self, name):
        return Daemon(Workspace(self.root), name)

    def mlflow(self):
        from mlflow import MlflowClient

        uri = self.env.get("MLFLOW_TRACKING_URI") or f"sqlite:///{self.root / 'mlflow.db'}?timeout=60"
        return MlflowClient(uri, uri)

    def mlflow_runs(self, condition=""):
        client = self.mlflow()
        return client.search_runs([found.experiment_id for found in client.search_experiments()], condition)

    def children(self, run_id):
        return self.mlflow_runs(f"tags.`mlflow.parentRunId` = '{run_id}'")

    def prefect(self, path, body=None):
        """POST to Prefect's API."""
        if url := self.env.get("PREFECT_API_URL"):
            login = None
        else:
            url = f"{self.daemon('prefect').running().url}/api"
            login = tuple((self.root / ".fitmill" / "secret").read_text().split(":"))
        return (
            httpx.post(f"{url}/{path}", json=body or {}, auth=login, timeout=60, trust_env=False)
            .raise_for_status()
            .json()
        )

    def flow_states(self):
        return [
            run["state_name"] for run in self.prefect("flow_runs/filter", {"sort": "EXPECTED_START_TIME_ASC"})
        ]


def patched(shell, script):
    """A shell in the same workspace whose command runs some Python first, to plant a fault."""
    return Shell(
        shell.root, shell.env, (sys.executable, "-P", "-c", f"{script}\nfrom fitmill.cli import main\nmain()")
    )


def failing_fit(rate, action):
    """Python that makes the fit with this learning rate do something else first."""
    return f"""
import os, signal, time
from fitmill.ratings import training
real, calls = training.run_trial, []
def run_trial(train, trial, *arguments, **options):
    if trial.settings["learning_rate"] == {rate} and not calls:
        calls.append(1)
        {action}
    return real(train, trial, *arguments, **options)
training.run_trial = run_trial
"""


def code_blocks(page, language):
    """The rest of each block's opening line, and its text."""
    return re.findall(rf"^```{language}\b ?(.*?)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def write_manuals_modules(folder):
    """The files that the page on extending fitmill tells its reader to save."""
    for opening, code in code_blocks(ROOT / "docs/extending.md", "python"):
        if opening:
            (folder / opening.removeprefix("file=")).write_text(code)


def ran(result):
    return [step["name"] for step in result["steps"] if step["state"] == "ran"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition was never met."
        time.sleep(0.25)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_up(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def read_ratings(path, **options):
    settings = DataSettings.parse(options)
    return clean([read_raw_table(path, settings, names.KNOWN)], settings)


def check(folder, pipeline, *arguments):
    """What `check --json` prints in this process, or else its refusal."""
    done = _call(folder, [pipeline, "check", *arguments, "--json"])
    assert done.returncode in (0, 2), done.stderr
    return done.stderr if done.returncode else json.loads(done.stdout)


def as_raw(frame):
    return read_frame(frame, FileSettings(), ())


def make_trial(algorithm, iterations, *, early_stopping=0, seed=0, **settings):
    own = {key: value for key, value in settings.items() if key in BUILT_IN[algorithm].model_fields}
    return Trial(
        algorithm=algorithm, settings=own, iterations=iterations, early_stopping=early_stopping, seed=seed
    )


def as_ratings(frame):
    return clean([as_raw(frame)], DataSettings(missing=[])).ratings


def triples(ratings):
    users, items = ratings.user_ids[ratings.user_index], ratings.item_ids[ratings.item_index]
    return sorted(zip(users, items, np.round(ratings.values.astype(float), 4).tolist(), strict=True))


def message(action, *arguments, **options):
    """The InputError that a call raises."""
    try:
        action(*arguments, **options)
    except InputError as error:
        return str(error)
    raise AssertionError("No InputError was raised.")


def movielens_fold(real, number):
    columns = ["user", "item", "rating", "timestamp"]
    return [
        pd.read_csv(real / f"ratings/ml-100k/u{number}.{part}", sep="\t", names=columns)
        for part in ("base", "test")
    ]


def rmse(predictions, truth):
    return float(np.sqrt(np.mean((np.asarray(predictions) - np.asarray(truth)) ** 2)))


@contextlib.contextmanager
def background(command, health=None, env=None, cwd=None):
    """A server in its own process group, which is ended with the block."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryFile() as log:
        environment = os.environ | {"PATH": path} | (env or {})
        process = subprocess.Popen(
            list(map(str, command)), env=environment, cwd=cwd, stdout=log, stderr=log, start_new_session=True
        )
        try:
            wait_for(lambda: not health or is_up(health) or process.poll() is not None, 240)
            log.seek(0)
            assert process.poll() is None, log.read().decode()[-3000:]
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextlib.contextmanager
def postgres(*databases, password="planted-secret"):
    """A real server with these databases: its `USER:PASSWORD@HOST:PORT`."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] * (os.geteuid() == 0)
    tools, port = Path(initdb).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "nobody")
        (Path(folder) / "password").write_text(password)
        start = [
            *user,
            initdb,
            "-U",
            "team",
            "-E",
            "UTF8",
            "-A",
            "password",
            "--pwfile=password",
            "-N",
            "data",
        ]
        subprocess.run(start, check=True, cwd=folder, capture_output=True)
        serve = [*user, tools / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with background(serve, cwd=folder):
            for name in databases:
                create = [tools / "createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "team", name]
                run = partial(subprocess.run, create, capture_output=True, env={"PGPASSWORD": password})
                wait_for(lambda run=run: not run().returncode)
            yield f"team:{password}@127.0.0.1:{port}"


@contextlib.contextmanager
def serving(shell, name):
    """The address at which MLflow serves a champion."""
    port = free_port()
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        f"models:/{name}@champion",
        "--env-manager",
        "local",
        "-p",
        port,
    ]
    with background(
        command, f"http://127.0.0.1:{port}/ping", {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}, shell.root
    ):
        yield f"http://127.0.0.1:{port}/invocations"


def as_log(frame):
    return clean_events([as_raw(frame)], EventsData()).log


@contextlib.contextmanager
def listener():
    """An Apprise address on loopback, with a password, and the list of the alerts that reach it."""
    alerts = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            alerts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"json://bot:planted-secret@127.0.0.1:{server.server_port}/hook", alerts
        finally:
            server.shutdown()


def _call(root, arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.chdir(root), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.run(list(map(str, arguments)))
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def command(shell, *arguments, status=0):
    """All that a command prints, in this process."""
    done = _call(shell.root, arguments)
    assert done.returncode == status, done.stderr
    return done.stderr + done.stdout


class QuickShell(Shell):
    """Runs commands in this process, which saves seconds of imports, unless they need other variables."""

    def run(self, *arguments, status=0, env=None):
        if env:
            return super().run(*arguments, status=status, env=env)
        done = _call(self.root, arguments)
        assert done.returncode == status, done.stderr
        return done


def find_in_records(root, text):
    """The files with that text among MLflow's and Prefect's records and the logs."""
    places = [*root.glob("mlflow.db*"), *(root / "mlruns").rglob("*"), *(root / ".fitmill").rglob("*")]
    assert {"mlflow.db", "prefect.db", "prefect.log", "report.html"} <= {path.name for path in places}

    def content(path):
        """Prefect keeps a failed run's error as a pickle."""
        stored = path.read_bytes()
        return base64.b64decode(stored) if path.parts[-3:-1] == ("prefect", "storage") else stored

    return [path for path in places if path.is_file() and text.encode() in content(path)]
