"""Dask clusters, and a team's own Prefect and MLflow servers on PostgreSQL."""

import contextlib
import json
import os
import shutil

import psutil
import pytest
from distributed import Client
from sklearn.metrics import roc_auc_score

from fitmill.loans.sample import generate_loans
from fitmill.ratings.sample import generate_ratings
from harness import QUICK, Shell, background, failing_fit, free_port, patched, postgres, ran, sets, wait_for

pytestmark = pytest.mark.xdist_group("team")
RATINGS = generate_ratings(1000, 300, 60_000)


@contextlib.contextmanager
def cluster(folder, memory="2GB", size=2):
    """A real scheduler with worker processes: its address, and the workers."""
    address = f"tcp://127.0.0.1:{free_port()}"
    host = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["dask", "worker", address, *host, "--nthreads", 1, "--memory-limit", memory]
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            background(["dask", "scheduler", *host, "--port", address.rpartition(":")[2]], cwd=folder)
        )
        workers = [stack.enter_context(background(worker, cwd=folder)) for _ in range(size)]
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(size, timeout=120)
            yield address, workers, client


@pytest.mark.slow
def test_a_grid_on_dask_equals_threads_and_outlives_a_worker(shared, tmp_path):
    grid = sets(model__learning_rate=[0.02, 0.04, 0.08], model__iterations=[10, 600], split__folds=2)
    train = ["ratings", "train", shared.save("dask.csv", RATINGS), *QUICK, *grid]
    on_threads = shared.json(*train, *sets(name="threads"))
    for step in on_threads["steps"]:
        if step["name"].startswith("train"):
            shutil.rmtree(shared.root / "data/steps" / step["folder"])
    with cluster(tmp_path) as (address, workers, client):
        process = shared.start(
            *train, *sets(name="dask", run__executor="dask", run__address=address), "--json"
        )
        wait_for(lambda: sum(map(bool, client.processing().values())) == 2 or process.poll() is not None)
        assert process.poll() is None
        os.killpg(workers[0].pid, 9)
        out, err = process.communicate(timeout=300)
        shared.started.remove(process)
        assert process.returncode == 0, err
        (opened,) = client.run(lambda: [file.path for file in psutil.Process().open_files()]).values()
        assert not [path for path in opened if ".db" in path]
    on_dask = json.loads(out)
    assert len([name for name in ran(on_dask) if name.startswith("train")]) == 9
    assert [on_dask[key] for key in ("winner", "cells", "metrics")] == [
        on_threads[key] for key in ("winner", "cells", "metrics")
    ]


def compare_with_one_machine(shell, data, spread):
    new = generate_loans(50_000, seed=99)
    shell.save("later.csv", new)
    aucs, results = [], []
    for name, more in (
        ("whole", {}),
        ("pieces", {"run__executor": "dask", "run__partitioned": "true", **spread}),
    ):
        results.append(
            shell.json(
                "loans", "train", data, *sets(name=name, baselines=[], rounds=60, xgboost__eta=0.2, **more)
            )
        )
        shell.run("loans", "score", "later.csv", "--model", name, "--out", "later-scores.csv")
        aucs.append(
            roc_auc_score(new["loan_status"] == "Charged Off", shell.read("later-scores.csv")["probability"])
        )
    print(f"AUC on one machine {aucs[0]:.4f}, partitioned {aucs[1]:.4f}")
    assert results[0]["rows"] == results[1]["rows"] and aucs[1] == pytest.approx(aucs[0], abs=0.005)
    return results[1]


@pytest.mark.slow
def test_partitioned_loans_on_a_local_cluster(shared):
    loans = generate_loans(80_000)
    data = shared.save("many.csv", loans.iloc[[*range(len(loans)), *range(100)]])
    result = compare_with_one_machine(shared, data, {"run__piece_mib": 4, "run__sample_rows": 20_000})
    assert (
        len(list((shared.root / "data/steps" / result["steps"][1]["folder"]).glob("loans/partitions/*"))) > 2
    )
    assert result["rows"]["dropped"] == {"an earlier state of the same loan": 100}


@pytest.mark.slow
def test_partitioned_loans_in_a_file_larger_than_a_workers_memory(fresh, tmp_path):
    with (fresh.root / "huge.csv").open("w") as file:
        for seed in range(8):
            generate_loans(1_000_000, seed).to_csv(file, index=False, header=not seed)
    assert (fresh.root / "huge.csv").stat().st_size > 1.2e9
    with cluster(tmp_path, memory="1.2GB", size=6) as (address, _, _):
        compare_with_one_machine(fresh, "huge.csv", {"run__address": address})


@pytest.mark.parametrize("variable", ["PREFECT_API_URL", "MLFLOW_TRACKING_URI"])
def test_a_server_that_cannot_be_reached_is_an_error_and_nothing_falls_back(shared, variable):
    url, runs = f"http://127.0.0.1:{free_port()}", len(shared.json("runs")["runs"])
    failed = shared.run(
        "ratings", "train", shared.save("dask.csv", RATINGS), *QUICK, status=1, env={variable: url}
    )
    assert url in failed.stderr and variable in failed.stderr and len(shared.json("runs")["runs"]) == runs


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """The variables that point at both servers, started as the manual says."""
    folder, (prefect, mlflow) = tmp_path_factory.mktemp("servers"), (free_port() for _ in range(2))
    with contextlib.ExitStack() as stack:
        where = stack.enter_context(postgres("prefect", "mlflow"))
        env = {
            "PREFECT_API_URL": f"http://127.0.0.1:{prefect}/api",
            "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mlflow}",
            "PREFECT_HOME": str(folder),
        }
        own = {
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{where}/prefect",
            "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
            "PREFECT_SERVER_UI_ENABLED": "false",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        commands = {
            f"{env['PREFECT_API_URL']}/health": [
                "prefect",
                "server",
                "start",
                "--host",
                "127.0.0.1",
                "--port",
                prefect,
            ],
            f"{env['MLFLOW_TRACKING_URI']}/health": [
                "mlflow",
                "server",
                "--port",
                mlflow,
                "--workers",
                1,
                "--backend-store-uri",
                f"postgresql+psycopg2://{where}/mlflow",
                "--artifacts-destination",
                folder,
            ],
        }
        for health, command in commands.items():
            stack.enter_context(background(command, health, env | own, folder))
        yield env


@pytest.fixture
def team(servers, tmp_path):
    with Shell(tmp_path, servers) as shell:
        yield shell
        assert not (tmp_path / "mlflow.db").exists() and not (tmp_path / ".fitmill/prefect").exists()


@pytest.mark.slow
def test_a_run_and_a_rerun_on_the_teams_servers(team):
    train = [
        "ratings",
        "train",
        team.save("team.csv", RATINGS),
        *QUICK,
        *sets(model__learning_rate=[0.03, 0.06]),
    ]
    logins = {name: url.replace("://", "://me:planted-secret@") for name, url in team.env.items()}
    patched(team, failing_fit(0.06, "raise RuntimeError")).run(*train, status=1, env=logins)
    result = team.json("rerun", env=logins)
    records = [
        team.mlflow_runs(),
        *(team.prefect(f"{kind}/filter") for kind in ("flow_runs", "logs", "artifacts", "deployments")),
    ]
    assert all(records) and "planted" not in str([*records, team.json("status", env=logins)])
    assert ran(result)[0] == "train sgd learning_rate=0.06" and len(team.children(result["run_id"])) == 2
    assert team.flow_states() == ["Completed"]
    assert len(team.json("ratings", "recommend", "--user", 1)["results"]) == 10


@pytest.mark.slow
def test_loans_promotion_and_a_schedule_on_a_work_pool(team):
    loans = generate_loans(6000)
    assert team.json("loans", "train", team.save("loans.csv", loans[:5500]))["model"]["champion"]
    assert len(team.json("loans", "score", team.save("few.csv", loans[:5]))["results"]) == 5
    team.save("loans.csv", loans)
    team.run("schedule", "add", "often", "loans", "train", "loans.csv", "--every", "10s")
    with background(["prefect", "worker", "start", "--pool", "fitmill", "--limit", 1], env=team.env, cwd="/"):
        wait_for(
            lambda: len(team.mlflow_runs("params.name = 'loans' and attributes.status = 'FINISHED'")) > 1, 240
        )
        team.run("schedule", "pause", "often")
    status = team.json("status")
    assert status["schedules"][0]["state"] == "paused" and "loans" in [
        item["name"] for item in status["champions"]
    ]
    assert any("rows that neither saw" in (run["verdict"] or "") for run in team.json("runs")["runs"])
    team.run("clean", "--keep", 1, "--yes")
